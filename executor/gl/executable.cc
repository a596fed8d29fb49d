#include "executor/gl/executable.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "executor/gl/dispatches.h"
#include "executor/gl/memory_objects.h"
#include "executor/gl/programs.h"
#include "executor/gl/stopwatch.h"
#include "executor/gl/sync_files.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

BindingCounts MostBindings(const Plan& plan) {
  BindingCounts most = {.read_images =
                            std::ranges::any_of(plan.buffers, &Buffer::is_image) ? 1U : 0U};
  for (const GPUOperation& operation : plan.operations) {
    const BindingCounts counts = CountBindings(plan, operation);
    most = {std::max(most.buffers, counts.buffers), std::max(most.read_images, counts.read_images),
            std::max(most.written_images, counts.written_images)};
  }
  return most;
}

class GlCache final : public SpareCache {
 public:
  explicit GlCache(ContextAccess& context) : context_(context) {}
  GlCache(const GlCache&) = delete;
  GlCache& operator=(const GlCache&) = delete;
  ~GlCache() override { context_.Dispose(std::move(names_)); }

  std::vector<GLuint>& buffers() { return names_.buffers; }

 private:
  ContextAccess& context_;
  OwnedNames names_;
};

// The public functions carry their work to the context, where the private ones must be called.
class GlExecutable final : public Executable {
 public:
  GlExecutable(std::shared_ptr<ContextAccess> context, const Plan& plan)
      : context_(std::move(context)),
        used_{MostBindings(plan), HasExternalTextures(plan)},
        dispatches_(ScheduleDispatches(plan)) {
    if (used_.read_images > 0) {
      inner_barrier_ |= GL_SHADER_IMAGE_ACCESS_BARRIER_BIT | GL_TEXTURE_FETCH_BARRIER_BIT;
    }
    takes_objects_ = TakesGpuObjects(plan);
    if (used_.read_images > 0 || takes_objects_) last_barrier_ = GL_ALL_BARRIER_BITS;
  }
  GlExecutable(const GlExecutable&) = delete;
  GlExecutable& operator=(const GlExecutable&) = delete;
  ~GlExecutable() override { context_->Dispose(std::move(names_)); }

  absl::Status Load(const Plan& plan, ProgramCache& cache, const BinaryExchange& binaries) {
    return Call([&] {
      reports_resets_ = HasExtension("GL_EXT_robustness");
      // Without it, some of Arm's drivers do not order writes to buffers.
      if (CurrentString(GL_VENDOR) == "ARM") {
        inner_barrier_ |= GL_TEXTURE_FETCH_BARRIER_BIT;
        last_barrier_ |= GL_TEXTURE_FETCH_BARRIER_BIT;
      }
      KILN_RETURN_IF_ERROR(ExternalImage::CheckSupport(plan));
      KILN_RETURN_IF_ERROR(BuildPrograms(plan, cache, binaries, names_.programs));
      KILN_RETURN_IF_ERROR(objects_.Allocate(plan));
      for (Dispatch& dispatch : dispatches_) {
        if (!HasScalars(names_.programs[dispatch.kernel])) dispatch.scalars.clear();
        SetScalars(dispatch);
        for (Binding& binding : dispatch.bindings) {
          if (binding.kind != Binding::Kind::kExternal) continue;
          binding.texel_size_uniform =
              FindTexelSize(names_.programs[dispatch.kernel], binding.point);
        }
      }
      return TakeErrors("set the kernels' scalars");
    });
  }

  absl::Status CheckThread() const override { return context_->CheckThread(); }

  absl::Status Attach(const Region& region, const TensorObject& object) override {
    return Call([&] { return objects_.Attach(region, object); });
  }

  absl::Status Write(const Region& region, const void* bytes, Copying /*copying*/) override {
    return Call([&] { return objects_.Write(region, bytes); });
  }

  absl::Status Read(const Region& region, void* bytes) override {
    return Call([&] { return objects_.Read(region, bytes); });
  }

  absl::Status Fill(const Region& region, uint8_t byte) override {
    return Call([&] { return objects_.Fill(region, byte); });
  }

  absl::StatusOr<std::unique_ptr<SpareCache>> NewCache() override {
    auto cache = std::make_unique<GlCache>(*context_);
    KILN_RETURN_IF_ERROR(Call([&] { return objects_.AllocateCache(cache->buffers()); }));
    return cache;
  }

  absl::Status SwapCache(SpareCache& spare) override {
    objects_.SwapCache(static_cast<GlCache&>(spare).buffers());
    return absl::OkStatus();
  }

  absl::Status Submit(size_t first, size_t end, Then then) override {
    return Call([&] {
      KILN_RETURN_IF_ERROR(AdmitCallersObjects(first, end));
      for (size_t i = first; i < end; ++i) Enqueue(dispatches_[i], /*knows_state=*/first == 0);
      if (then == Then::kWait) return FinishKernels();
      api().glMemoryBarrier(last_barrier_);
      if (then == Then::kMore) return TakeErrors("start the kernels");
      api().glDeleteSync(
          std::exchange(names_.fence, api().glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0)));
      api().glFlush();
      return TakeErrors("start the kernels");
    });
  }

  absl::StatusOr<bool> HasFinished() override {
    bool has_finished = false;
    const auto poll = [&] {
      has_finished = api().glClientWaitSync(names_.fence, 0, 0) != GL_TIMEOUT_EXPIRED;
      return CheckRun();
    };
    KILN_RETURN_IF_ERROR(context_->Call(poll, {}));
    return has_finished;
  }

  absl::Status Finish() override {
    return context_->Call([&] { return FinishKernels(); }, {});
  }

  absl::Status AwaitFence(int descriptor) override {
    return context_->Call([&] { return AwaitSyncFile(descriptor); }, {});
  }

  absl::StatusOr<int> MakeFence() override {
    absl::StatusOr<int> made;
    KILN_RETURN_IF_ERROR(context_->Call([&] { return (made = MakeSyncFile()).status(); }, {}));
    return made;
  }

  absl::StatusOr<absl::Duration> Time(int operation, int repeats) override {
    absl::Duration typical;
    KILN_RETURN_IF_ERROR(Call([&] {
      KILN_RETURN_IF_ERROR(AdmitCallersObjects(operation, operation + 1));
      BindAll(dispatches_[operation]);
      // The first launch warms the caches, and some drivers compile during it.
      KILN_RETURN_IF_ERROR(RunSeries(dispatches_[operation], 1));
      const auto start = std::chrono::steady_clock::now();
      absl::Status status = RunSeries(dispatches_[operation], repeats);
      typical = absl::FromChrono(std::chrono::steady_clock::now() - start) / repeats;
      return status;
    }));
    return typical;
  }

  absl::StatusOr<std::vector<OperationTime>> Trace(size_t first, size_t end) override {
    std::vector<OperationTime> times;
    KILN_RETURN_IF_ERROR(Call([&] { return RunTimed(first, end, times); }));
    return times;
  }

 private:
  absl::Status Call(ContextAccess::Task task) { return context_->Call(task, used_); }

  // The app's own shaders may have written them.
  absl::Status AdmitCallersObjects(size_t first, size_t end) {
    if (!takes_objects_) return absl::OkStatus();
    api().glMemoryBarrier(inner_barrier_);
    return objects_.Admit(std::span(dispatches_).subspan(first, end - first));
  }

  // `knows_state` if nothing else has used the context since the run's first dispatch.
  void Enqueue(const Dispatch& dispatch, bool knows_state) const {
    if (dispatch.needs_barrier) api().glMemoryBarrier(inner_barrier_);
    if (knows_state) {
      if (dispatch.changes_program) api().glUseProgram(names_.programs[dispatch.kernel]);
      for (const uint32_t index : dispatch.changed_bindings)
        objects_.Bind(dispatch.bindings[index]);
      if (dispatch.changes_scalars) SetScalars(dispatch);
    } else {
      BindAll(dispatch);
    }
    Launch(dispatch);
    if (dispatch.then_flush) api().glFlush();
  }

  void BindAll(const Dispatch& dispatch) const {
    api().glUseProgram(names_.programs[dispatch.kernel]);
    for (const Binding& binding : dispatch.bindings) objects_.Bind(binding);
    SetScalars(dispatch);
  }

  void SetScalars(const Dispatch& dispatch) const {
    if (dispatch.scalars.empty()) return;
    api().glProgramUniform1iv(names_.programs[dispatch.kernel], 0,
                              static_cast<GLsizei>(dispatch.scalars.size()),
                              dispatch.scalars.data());
  }

  static void Launch(const Dispatch& dispatch) {
    api().glDispatchCompute(dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]);
  }

  absl::Status RunSeries(const Dispatch& dispatch, int repeats) const {
    for (int i = 0; i < repeats; ++i) {
      if (i > 0) api().glMemoryBarrier(inner_barrier_);
      Launch(dispatch);
    }
    return FinishKernels();
  }

  absl::Status RunTimed(size_t first, size_t end, std::vector<OperationTime>& times) {
    KILN_RETURN_IF_ERROR(AdmitCallersObjects(first, end));
    Stopwatch stopwatch;
    stopwatch.Mark();
    for (const Dispatch& dispatch : std::span(dispatches_).subspan(first, end - first)) {
      BindAll(dispatch);
      Launch(dispatch);
      api().glMemoryBarrier(inner_barrier_);
      stopwatch.Mark();
    }
    KILN_RETURN_IF_ERROR(FinishKernels());
    times = TimesBetween(stopwatch.Read());
    return TakeErrors("read the timers");
  }

  absl::Status FinishKernels() const {
    api().glMemoryBarrier(last_barrier_);
    api().glFinish();
    return CheckRun();
  }

  absl::Status CheckRun() const {
    if (reports_resets_ && api().glGetGraphicsResetStatusEXT() != GL_NO_ERROR) {
      return DeviceLostError("the GPU was reset");
    }
    return TakeErrors("run the kernels");
  }

  const std::shared_ptr<ContextAccess> context_;
  const UsedPoints used_;
  std::vector<Dispatch> dispatches_;
  OwnedNames names_;
  MemoryObjects objects_{names_};
  bool takes_objects_ = false;
  bool reports_resets_ = false;
  // Between kernels; and after the last, for copies, the next run and the app.
  GLbitfield inner_barrier_ = GL_SHADER_STORAGE_BARRIER_BIT;
  GLbitfield last_barrier_ = GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT;
};

class GlContext final : public Context {
 public:
  GlContext(std::shared_ptr<ContextAccess> context, bool is_borrowed)
      : context_(std::move(context)), is_borrowed_(is_borrowed) {}

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache,
                                                   const BinaryExchange& binaries) override {
    if (TakesGlNames(plan) && !is_borrowed_) {
      return absl::FailedPreconditionError(
          "the plan takes OpenGL objects, so the device must borrow the app's context");
    }
    auto executable = std::make_unique<GlExecutable>(context_, plan);
    KILN_RETURN_IF_ERROR(executable->Load(plan, cache, binaries));
    return executable;
  }

 private:
  std::shared_ptr<ContextAccess> context_;
  bool is_borrowed_;
};

}  // namespace

std::shared_ptr<Context> OpenContext(std::shared_ptr<ContextThread> own) {
  return std::make_shared<GlContext>(std::move(own), false);
}

std::shared_ptr<Context> OpenContext(std::shared_ptr<BorrowedContext> borrowed) {
  return std::make_shared<GlContext>(std::move(borrowed), true);
}

}  // namespace kiln::gl
