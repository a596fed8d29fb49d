#include "executor/runtime/buffer_contents.h"

#include <algorithm>
#include <string>

#include "plan_format/support/status_macros.h"

namespace kiln {

BufferContents::BufferContents(const Plan& plan, Executable& executable)
    : executable_(executable), buffers_(plan.buffers), states_(plan.states) {
  for (const Region& region : CallersRegions(plan)) buffers_[region.buffer].size = 0;
  std::erase_if(states_, [](const Region& state) { return state.size == 0; });
}

absl::Status BufferContents::Initialize(const std::vector<Constant>& constants) {
  std::vector<std::vector<Constant>> contents(buffers_.size());
  for (const Constant& constant : constants) {
    if (constant.region.size > 0) contents[constant.region.buffer].push_back(constant);
  }
  for (uint32_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i].is_image()) {
      KILN_RETURN_IF_ERROR(contents[i].empty() ? Fill(i, 0) : WriteConstants(i, contents[i]));
      continue;
    }
    for (const auto& [region, data] : contents[i]) {
      KILN_RETURN_IF_ERROR(executable_.Write(region, data.data(), Copying::kAtOnce));
    }
  }
  return absl::OkStatus();
}

absl::Status BufferContents::ClearCache() {
  for (const uint32_t buffer : CacheBuffers(buffers_)) KILN_RETURN_IF_ERROR(Fill(buffer, 0));
  return absl::OkStatus();
}

absl::Status BufferContents::ResetState() {
  for (const Region& state : states_) KILN_RETURN_IF_ERROR(executable_.Fill(state, 0));
  return ClearCache();
}

absl::Status BufferContents::Poison() {
  constexpr uint8_t kNanByte = 0xff;
  for (uint32_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].role == BufferRole::kArena || buffers_[i].role == BufferRole::kOutputs) {
      KILN_RETURN_IF_ERROR(Fill(i, kNanByte));
    }
  }
  return ResetState();
}

// Each call to the driver waits for the device, and most constants are small. So they travel in
// large pieces, with zeros between them.
absl::Status BufferContents::WriteConstants(uint32_t buffer,
                                            const std::vector<Constant>& constants) {
  constexpr uint64_t kLargestPiece = 1 << 20;
  const uint64_t size = buffers_[buffer].size;
  std::string piece;
  for (uint64_t start = 0; start < size; start += piece.size()) {
    piece.assign(std::min(kLargestPiece, size - start), '\0');
    for (const auto& [region, data] : constants) {
      const uint64_t first = std::max(start, region.offset);
      const uint64_t end = std::min(start + piece.size(), region.offset + region.size);
      if (first < end) data.copy(&piece[first - start], end - first, first - region.offset);
    }
    KILN_RETURN_IF_ERROR(
        executable_.Write({buffer, start, piece.size()}, piece.data(), Copying::kAtOnce));
  }
  return absl::OkStatus();
}

absl::Status BufferContents::Fill(uint32_t buffer, uint8_t byte) {
  const Region whole = {buffer, 0, buffers_[buffer].size};
  if (whole.size == 0) return absl::OkStatus();
  if (!buffers_[buffer].is_image()) return executable_.Fill(whole, byte);
  return executable_.Write(whole, std::vector<uint8_t>(whole.size, byte).data(), Copying::kAtOnce);
}

}  // namespace kiln
