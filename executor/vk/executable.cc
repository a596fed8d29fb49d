#include "executor/vk/executable.h"

#include <mutex>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "executor/vk/binding.h"
#include "executor/vk/submissions.h"
#include "executor/vk/timing.h"
#include "executor/vk/transfers.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

// The passes of a loop are submitted so many at a time.
constexpr size_t kMostCommandBuffersInABatch = 64;

HostAccess HostAccessOf(BufferRole role) {
  if (role == BufferRole::kInputs) return HostAccess::kWrites;
  return role == BufferRole::kOutputs ? HostAccess::kReads : HostAccess::kRare;
}

uint64_t TextureBytes(const Plan& plan) {
  uint64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.type == StorageType::kTexture) bytes += buffer.size;
  }
  return bytes;
}

struct VulkanCache final : SpareCache {
  std::vector<MemoryObject::Shared> objects;
  // For those, if the app has attached nothing since it was made.
  std::shared_ptr<Binding> binding;
  uint64_t attachments = 0;
};

// A buffer whose memory goes with it, and not with the plan.
absl::StatusOr<MemoryObject::Shared> AllocateApart(const Connection& connection,
                                                   const Buffer& buffer) {
  const auto held =
      std::make_shared<std::pair<Allocator, MemoryObject::Shared>>(connection, nullptr);
  KILN_ASSIGN_OR_RETURN(held->second,
                        MemoryObject::Allocate(connection, held->first, buffer, HostAccess::kRare));
  return MemoryObject::Shared(held, held->second.get());
}

class VulkanExecutable final : public Executable {
 public:
  VulkanExecutable(const std::shared_ptr<const Connection>& connection, const Plan& plan,
                   std::vector<Pipeline> pipelines, CommandPool one_time_pool)
      : program_(new Program{connection, Allocator(*connection, TextureBytes(plan)),
                             ScheduleDispatches(plan), std::move(pipelines)}),
        connection_(*connection),
        buffers_(plan.buffers),
        submissions_(connection_, std::move(one_time_pool)),
        transfers_(connection_, submissions_) {
    unsent_.reserve(kMostCommandBuffersInABatch);
  }

  absl::Status Allocate(const Plan& plan) {
    std::vector<bool> is_callers(buffers_.size());
    for (const Region& region : CallersRegions(plan)) is_callers[region.buffer] = true;
    objects_.resize(buffers_.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (is_callers[i]) continue;
      KILN_ASSIGN_OR_RETURN(
          objects_[i], buffers_[i].role == BufferRole::kCache
                           ? AllocateApart(connection_, buffers_[i])
                           : MemoryObject::Allocate(connection_, program_->allocator, buffers_[i],
                                                    HostAccessOf(buffers_[i].role)));
    }
    const std::vector<int32_t>& uniforms = program_->schedule.uniforms;
    const uint64_t size = uniforms.size() * sizeof(int32_t);
    if (size == 0) return transfers_.Prepare(objects_);
    KILN_ASSIGN_OR_RETURN(program_->uniforms,
                          MemoryObject::Allocate(connection_, program_->allocator, {.size = size},
                                                 HostAccess::kRare));
    objects_.push_back(program_->uniforms);
    KILN_RETURN_IF_ERROR(transfers_.Prepare(objects_));
    return transfers_.Write(*program_->uniforms, {.size = size}, uniforms.data());
  }

  absl::Status Attach(const Region& region, const TensorObject& object) override {
    KILN_ASSIGN_OR_RETURN(
        objects_[region.buffer],
        MemoryObject::View(connection_, buffers_[region.buffer], region.size, object));
    binding_.reset();
    ++attachments_;
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<SpareCache>> NewCache() override {
    auto cache = std::make_unique<VulkanCache>();
    for (const uint32_t index : CacheBuffers(buffers_)) {
      KILN_ASSIGN_OR_RETURN(cache->objects.emplace_back(),
                            AllocateApart(connection_, buffers_[index]));
    }
    return cache;
  }

  absl::Status SwapCache(SpareCache& spare) override {
    auto& cache = static_cast<VulkanCache&>(spare);
    auto other = cache.objects.begin();
    for (const uint32_t index : CacheBuffers(buffers_)) std::swap(objects_[index], *other++);
    if (std::exchange(cache.attachments, attachments_) != attachments_) cache.binding.reset();
    std::swap(binding_, cache.binding);
    return absl::OkStatus();
  }

  absl::Status Write(const Region& region, const void* bytes, Copying /*copying*/) override {
    return transfers_.Write(*objects_[region.buffer], region, bytes);
  }

  absl::Status Read(const Region& region, void* bytes) override {
    return transfers_.Read(*objects_[region.buffer], region, bytes);
  }

  absl::Status Fill(const Region& region, uint8_t byte) override {
    return transfers_.Fill(*objects_[region.buffer], region, byte);
  }

  absl::Status Submit(size_t first, size_t end, Then then) override {
    absl::Cleanup forget = [&] { unsent_.clear(); };
    KILN_RETURN_IF_ERROR(Bind());
    KILN_ASSIGN_OR_RETURN(unsent_.emplace_back(),
                          binding_->CommandsFor(first, end, then == Then::kWait));
    if (then == Then::kMore && unsent_.size() < kMostCommandBuffersInABatch) {
      std::move(forget).Cancel();
      return absl::OkStatus();
    }
    KILN_RETURN_IF_ERROR(submissions_.Submit(unsent_, binding_));
    return then == Then::kWait ? Finish() : absl::OkStatus();
  }

  absl::StatusOr<bool> HasFinished() override { return submissions_.HasFinished(); }
  absl::Status Finish() override { return submissions_.Finish(); }

  absl::Status Order(const Semaphores& semaphores) override {
    return submissions_.Order(semaphores.waits, semaphores.signals);
  }

  absl::StatusOr<Recording> Record(size_t first, size_t end, void* command_buffer) override {
    KILN_RETURN_IF_ERROR(Bind());
    KILN_RETURN_IF_ERROR(
        binding_->Record(static_cast<VkCommandBuffer>(command_buffer), first, end));
    return binding_;
  }

  absl::StatusOr<absl::Duration> Time(int operation, int repeats) override {
    KILN_RETURN_IF_ERROR(Bind());
    const std::vector<size_t> series(size_t{1} + repeats, operation);
    KILN_ASSIGN_OR_RETURN(const auto times, RunTimed(connection_, submissions_, *binding_, series));
    return MedianAfterWarmUp(times);
  }

  absl::StatusOr<std::vector<OperationTime>> Trace(size_t first, size_t end) override {
    KILN_RETURN_IF_ERROR(Bind());
    std::vector<size_t> series(end - first);
    std::iota(series.begin(), series.end(), first);
    return RunTimed(connection_, submissions_, *binding_, series);
  }

 private:
  absl::Status Bind() {
    if (binding_ == nullptr) {
      KILN_ASSIGN_OR_RETURN(binding_, Binding::Make(program_, objects_));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<Program> program_;
  const Connection& connection_;
  const std::vector<Buffer> buffers_;
  // By buffer, and then the uniforms. The app's are null until they are attached.
  std::vector<MemoryObject::Shared> objects_;
  // For those objects. Null until it is needed.
  std::shared_ptr<Binding> binding_;
  uint64_t attachments_ = 0;
  std::vector<VkCommandBuffer> unsent_;
  Submissions submissions_;
  Transfers transfers_;
};

class VulkanContext final : public Context {
 public:
  explicit VulkanContext(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  absl::Status BuildAhead(const Plan& plan, ProgramCache& cache) override {
    KILN_ASSIGN_OR_RETURN(auto pipelines, BuildPipelines(*connection_, plan, cache, {}));
    const std::lock_guard lock(mutex_);
    built_ahead_ = {CodeDigest(plan), std::move(pipelines)};
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache,
                                                   const BinaryExchange& binaries) override {
    std::optional<std::vector<Pipeline>> pipelines = TakeBuiltAhead(plan);
    if (!pipelines || binaries.built != nullptr) {
      KILN_ASSIGN_OR_RETURN(pipelines, BuildPipelines(*connection_, plan, cache, binaries));
    }
    KILN_RETURN_IF_ERROR(CheckPipelinesSuit(plan, *pipelines));
    KILN_ASSIGN_OR_RETURN(CommandPool pool, CommandPool::Make(*connection_));
    auto executable = std::make_unique<VulkanExecutable>(connection_, plan, *std::move(pipelines),
                                                         std::move(pool));
    KILN_RETURN_IF_ERROR(executable->Allocate(plan));
    return executable;
  }

  VulkanHandles vulkan_handles() const override { return connection_->handles; }

 private:
  std::optional<std::vector<Pipeline>> TakeBuiltAhead(const Plan& plan) {
    const std::lock_guard lock(mutex_);
    if (!built_ahead_ || built_ahead_->first != CodeDigest(plan)) return std::nullopt;
    std::vector<Pipeline> pipelines = std::move(built_ahead_->second);
    built_ahead_.reset();
    return pipelines;
  }

  const std::shared_ptr<const Connection> connection_;
  std::mutex mutex_;
  // With the digest of their kernels.
  std::optional<std::pair<Digest, std::vector<Pipeline>>> built_ahead_;
};

}  // namespace

std::shared_ptr<Context> OpenContext(std::shared_ptr<const Connection> connection) {
  return std::make_shared<VulkanContext>(std::move(connection));
}

}  // namespace kiln::vk
