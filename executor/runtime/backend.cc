#include "executor/runtime/backend.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace kiln {

absl::Status Executable::Order(const Semaphores& /*semaphores*/) {
  return absl::FailedPreconditionError("semaphores need the Vulkan back end");
}

absl::StatusOr<Recording> Executable::Record(size_t /*first*/, size_t /*end*/,
                                             void* /*command_buffer*/) {
  return absl::FailedPreconditionError("recording needs the Vulkan back end");
}

absl::Status Executable::AwaitFence(int /*descriptor*/) { return MakeFence().status(); }

absl::StatusOr<int> Executable::MakeFence() {
  return absl::FailedPreconditionError("fences need the OpenGL ES back end");
}

uint64_t BufferLimit(uint64_t largest_allocation) {
  return std::bit_floor(std::min(largest_allocation, kLargestBuffer));
}

uint32_t LoopLimit(const std::string& device_name) {
  // llvmpipe silently leaves a loop once a thread has run this many iterations.
  constexpr uint32_t kLlvmpipeIterations = 65535;
  return absl::StrContains(device_name, "llvmpipe") ? kLlvmpipeIterations : 0;
}

bool FlushesAfter(const Plan& plan, size_t operation) {
  const uint32_t period = plan.flush.every_operations;
  const size_t enqueued = operation + 1;
  return period != 0 && enqueued % period == 0 && enqueued < plan.operations.size();
}

std::vector<Region> CallersRegions(const Plan& plan) {
  std::vector<Region> regions;
  for (const auto* definitions : {&plan.inputs, &plan.outputs}) {
    for (const IoDefinition& io : *definitions) {
      if (io.object != ObjectType::kCpuMemory) regions.push_back(io.region);
    }
  }
  return regions;
}

std::vector<uint32_t> CacheBuffers(std::span<const Buffer> buffers) {
  std::vector<uint32_t> indices;
  for (uint32_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].role == BufferRole::kCache) indices.push_back(i);
  }
  return indices;
}

absl::Status CheckObjectSize(uint64_t size, uint64_t needed) {
  if (size >= needed) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the object has ", size, " bytes, but needs ", needed));
}

absl::Status CheckTexture(const Buffer& wanted, bool has_format, uint64_t width, uint64_t height) {
  if (!has_format)
    return absl::InvalidArgumentError("the texture's format is not RGBA of " +
                                      Name(wanted.channel));
  if (width == wanted.width && height == wanted.height()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the texture is ", width, " by ", height,
                                                 ", but must be ", wanted.width, " by ",
                                                 wanted.height()));
}

absl::Status ForEachRectangle(const Buffer& texture, const Region& region,
                              absl::FunctionRef<absl::Status(const Rectangle&)> visit) {
  const size_t texels = region.size / texture.texel_bytes();
  const size_t rows = texels / texture.width;
  const size_t rest = texels % texture.width;
  absl::Status status = rows == 0 ? absl::OkStatus() : visit({0, texture.width, rows, 0});
  if (!status.ok() || rest == 0) return status;
  return visit({rows, rest, 1, (texels - rest) * texture.texel_bytes()});
}

absl::Duration Median(std::vector<absl::Duration> times) {
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

absl::Duration MedianAfterWarmUp(std::span<const OperationTime> series) {
  std::vector<absl::Duration> durations;
  for (const OperationTime& time : series.subspan(1)) durations.push_back(time.duration);
  return Median(std::move(durations));
}

std::vector<OperationTime> TimesBetween(std::span<const absl::Duration> marks) {
  std::vector<OperationTime> times;
  for (size_t i = 1; i < marks.size(); ++i) {
    times.push_back({marks[i - 1] - marks[0], marks[i] - marks[i - 1]});
  }
  return times;
}

std::vector<std::string_view> BinaryOfEachKernel(const BinaryExchange& binaries, size_t kernels) {
  std::vector<std::string_view> offered(kernels);
  for (const ProgramBinary& binary : binaries.offered) {
    if (binary.kernels.size() == 1) offered[binary.kernels[0]] = binary.bytes;
  }
  return offered;
}

absl::Status BuildFailure(const std::string& what, std::string log) {
  constexpr size_t kLongestLog = 4000;
  if (log.size() > kLongestLog) log = log.substr(0, kLongestLog) + "...";
  return absl::InternalError(
      absl::StrCat("the driver cannot build ", what, ":\n", absl::StripAsciiWhitespace(log)));
}

absl::Status GroupSizeMismatch(size_t in_source, size_t in_plan) {
  return absl::InvalidArgumentError(
      absl::StrCat("it has groups of ", in_source, " threads, but the plan says ", in_plan));
}

}  // namespace kiln
