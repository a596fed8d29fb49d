#include "executor/gl/executable.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>
#include <vector>

#include "executor/gl/dispatches.h"
#include "executor/gl/programs.h"
#include "executor/gl/stopwatch.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// Made, used and destroyed with its context current.
class BufferObject {
 public:
  BufferObject() { api().glGenBuffers(1, &id_); }
  BufferObject(const BufferObject&) = delete;
  BufferObject& operator=(const BufferObject&) = delete;
  ~BufferObject() { api().glDeleteBuffers(1, &id_); }

  GLuint id() const { return id_; }

  // Keeps the storage, if it is large enough. An empty buffer could not be bound.
  void Reserve(uint64_t size, GLenum usage) {
    size = std::max(size, kBufferAlignment);
    if (size <= size_) return;
    api().glBindBuffer(GL_COPY_WRITE_BUFFER, id_);
    api().glBufferData(GL_COPY_WRITE_BUFFER, static_cast<GLsizeiptr>(size), nullptr, usage);
    size_ = size;
  }

 private:
  GLuint id_ = 0;
  uint64_t size_ = 0;
};

// The OpenGL ES objects of a plan. Everything here needs their context current.
class BoundPlan {
 public:
  absl::Status Load(const Plan& plan, ProgramCache& cache) {
    KILN_ASSIGN_OR_RETURN(programs_, Program::BuildAll(plan.kernels, cache));
    KILN_RETURN_IF_ERROR(CheckGroupSizes(plan));
    buffers_ = std::vector<BufferObject>(plan.buffers.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      buffers_[i].Reserve(plan.buffers[i].size, GL_STATIC_COPY);
    }
    KILN_RETURN_IF_ERROR(TakeErrors("allocate the buffers"));
    dispatches_ = ScheduleDispatches(plan);
    for (Dispatch& dispatch : dispatches_) {
      if (!programs_[dispatch.kernel].HasScalars()) dispatch.scalars.clear();
      SetScalars(dispatch);
    }
    return TakeErrors("set the kernels' scalars");
  }

  absl::Status Write(const Region& region, const void* bytes) const {
    api().glBindBuffer(GL_COPY_WRITE_BUFFER, buffers_[region.buffer].id());
    api().glBufferSubData(GL_COPY_WRITE_BUFFER, static_cast<GLintptr>(region.offset),
                          static_cast<GLsizeiptr>(region.size), bytes);
    return TakeErrors("copy to the device");
  }

  // Goes through a staging buffer, because a driver may move a buffer that is mapped to host
  // memory, where kernels are slow to reach it.
  absl::Status Read(const Region& region, void* bytes) {
    const auto size = static_cast<GLsizeiptr>(region.size);
    staging_.Reserve(region.size, GL_STREAM_READ);
    api().glBindBuffer(GL_COPY_READ_BUFFER, buffers_[region.buffer].id());
    api().glBindBuffer(GL_COPY_WRITE_BUFFER, staging_.id());
    api().glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER,
                              static_cast<GLintptr>(region.offset), 0, size);
    const void* mapped = api().glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, size, GL_MAP_READ_BIT);
    if (mapped != nullptr) std::memcpy(bytes, mapped, region.size);
    const bool is_intact =
        mapped != nullptr && api().glUnmapBuffer(GL_COPY_WRITE_BUFFER) == GL_TRUE;
    KILN_RETURN_IF_ERROR(TakeErrors("copy from the device"));
    return is_intact ? absl::OkStatus()
                     : absl::InternalError("the driver lost a buffer's contents");
  }

  // OpenGL ES cannot clear a buffer, so the bytes come from the host, a piece at a time.
  absl::Status Fill(const Region& region, uint8_t byte) const {
    constexpr uint64_t kLargestPiece = 1 << 20;
    const std::vector<uint8_t> piece(std::min(region.size, kLargestPiece), byte);
    for (uint64_t done = 0; done < region.size; done += piece.size()) {
      const uint64_t size = std::min<uint64_t>(piece.size(), region.size - done);
      KILN_RETURN_IF_ERROR(Write({region.buffer, region.offset + done, size}, piece.data()));
    }
    return absl::OkStatus();
  }

  absl::Status Run() const {
    for (const Dispatch& dispatch : dispatches_) {
      if (dispatch.needs_barrier) api().glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
      if (dispatch.changes_program) api().glUseProgram(programs_[dispatch.kernel].id());
      for (const uint32_t point : dispatch.changed_bindings) Bind(dispatch, point);
      if (dispatch.changes_scalars) SetScalars(dispatch);
      Launch(dispatch);
      if (dispatch.then_flush) api().glFlush();
    }
    return Finish();
  }

  absl::Status Time(int operation, int repeats, absl::Duration& typical) const {
    const Dispatch& dispatch = dispatches_[operation];
    BindAll(dispatch);
    // The first launch warms the caches, and some drivers compile during it.
    KILN_RETURN_IF_ERROR(RunSeries(dispatch, 1));
    const auto start = std::chrono::steady_clock::now();
    KILN_RETURN_IF_ERROR(RunSeries(dispatch, repeats));
    typical = absl::FromChrono(std::chrono::steady_clock::now() - start) / repeats;
    return absl::OkStatus();
  }

  absl::Status Trace(std::vector<OperationTime>& times) const {
    Stopwatch stopwatch;
    stopwatch.Mark();
    for (const Dispatch& dispatch : dispatches_) {
      BindAll(dispatch);
      Launch(dispatch);
      api().glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
      stopwatch.Mark();
    }
    KILN_RETURN_IF_ERROR(Finish());
    const std::vector<absl::Duration> marks = stopwatch.Read();
    for (size_t i = 1; i < marks.size(); ++i)
      times.push_back({marks[i - 1] - marks[0], marks[i] - marks[i - 1]});
    return TakeErrors("read the timers");
  }

 private:
  // The source decides the size of a group, and the grid is right only for the plan's.
  absl::Status CheckGroupSizes(const Plan& plan) const {
    for (const GPUOperation& operation : plan.operations) {
      const uint32_t size = programs_[operation.kernel].GroupSize();
      if (size == operation.work_group[0]) continue;
      return Annotate(GroupSizeMismatch(size, operation.work_group[0]),
                      "kernel " + plan.kernels[operation.kernel].name);
    }
    return absl::OkStatus();
  }

  void Bind(const Dispatch& dispatch, uint32_t point) const {
    api().glBindBufferBase(GL_SHADER_STORAGE_BUFFER, point, buffers_[dispatch.buffers[point]].id());
  }

  void BindAll(const Dispatch& dispatch) const {
    api().glUseProgram(programs_[dispatch.kernel].id());
    for (uint32_t point = 0; point < dispatch.buffers.size(); ++point) Bind(dispatch, point);
    SetScalars(dispatch);
  }

  void SetScalars(const Dispatch& dispatch) const {
    if (dispatch.scalars.empty()) return;
    api().glProgramUniform1iv(programs_[dispatch.kernel].id(), 0,
                              static_cast<GLsizei>(dispatch.scalars.size()),
                              dispatch.scalars.data());
  }

  static void Launch(const Dispatch& dispatch) {
    api().glDispatchCompute(dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]);
  }

  static absl::Status RunSeries(const Dispatch& dispatch, int repeats) {
    for (int i = 0; i < repeats; ++i) {
      if (i > 0) api().glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
      Launch(dispatch);
    }
    return Finish();
  }

  // Makes all writes visible to copies and to the next run, and waits.
  static absl::Status Finish() {
    api().glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT);
    api().glFinish();
    return TakeErrors("run the kernels");
  }

  std::vector<Program> programs_;
  std::vector<BufferObject> buffers_;
  BufferObject staging_;
  std::vector<Dispatch> dispatches_;
};

// Carries each call to the context's thread.
class GlExecutable final : public Executable {
 public:
  explicit GlExecutable(std::shared_ptr<ContextThread> thread) : thread_(std::move(thread)) {}
  GlExecutable(const GlExecutable&) = delete;
  GlExecutable& operator=(const GlExecutable&) = delete;

  ~GlExecutable() override {
    const auto release = [&] {
      // A program in use would outlive its deletion.
      api().glUseProgram(0);
      bound_.reset();
      return TakeErrors("release a model");
    };
    thread_->Call(release).IgnoreError();
  }

  absl::Status Load(const Plan& plan, ProgramCache& cache) {
    return thread_->Call([&] {
      bound_ = std::make_unique<BoundPlan>();
      return bound_->Load(plan, cache);
    });
  }

  absl::Status Write(const Region& region, const void* bytes) override {
    return thread_->Call([&] { return bound_->Write(region, bytes); });
  }

  absl::Status Read(const Region& region, void* bytes) override {
    return thread_->Call([&] { return bound_->Read(region, bytes); });
  }

  absl::Status Fill(const Region& region, uint8_t byte) override {
    return thread_->Call([&] { return bound_->Fill(region, byte); });
  }

  absl::Status Run() override {
    return thread_->Call([&] { return bound_->Run(); });
  }

  absl::StatusOr<absl::Duration> Time(int operation, int repeats) override {
    absl::Duration typical;
    KILN_RETURN_IF_ERROR(thread_->Call([&] { return bound_->Time(operation, repeats, typical); }));
    return typical;
  }

  absl::StatusOr<std::vector<OperationTime>> Trace() override {
    std::vector<OperationTime> times;
    KILN_RETURN_IF_ERROR(thread_->Call([&] { return bound_->Trace(times); }));
    return times;
  }

 private:
  std::shared_ptr<ContextThread> thread_;
  std::unique_ptr<BoundPlan> bound_;
};

class GlContext final : public Context {
 public:
  explicit GlContext(std::shared_ptr<ContextThread> thread) : thread_(std::move(thread)) {}

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache) override {
    auto executable = std::make_unique<GlExecutable>(thread_);
    KILN_RETURN_IF_ERROR(executable->Load(plan, cache));
    return executable;
  }

 private:
  std::shared_ptr<ContextThread> thread_;
};

}  // namespace

std::shared_ptr<Context> OpenContext(std::shared_ptr<ContextThread> thread) {
  return std::make_shared<GlContext>(std::move(thread));
}

}  // namespace kiln::gl
