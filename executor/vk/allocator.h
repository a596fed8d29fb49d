#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/vk/connection.h"

namespace kiln::vk {

// Who uses a buffer, beside the device.
enum class HostAccess : uint8_t {
  kRare,
  kWrites,
  kReads,
  // It is for copies, so the host must be able to map it.
  kStaging,
};

// Gives objects their memory, which lasts as long as it does.
class Allocator {
 public:
  // `connection` must outlive it. `image_bytes` is about what all images will take.
  explicit Allocator(const Connection& connection, uint64_t image_bytes = 0)
      : connection_(connection), image_bytes_left_(image_bytes) {}

  // Returns where the host sees the buffer, or null if it does not.
  absl::StatusOr<std::byte*> Bind(VkBuffer buffer, HostAccess access);
  // Images share blocks, since a device may allow only 4096 allocations.
  absl::Status Bind(VkImage image);

 private:
  struct Block {
    Owned<VkDeviceMemory> memory;
    uint32_t type = 0;
    uint64_t size = 0;
    uint64_t used = 0;
  };

  absl::StatusOr<Block> Allocate(uint64_t size, uint32_t allowed_types, HostAccess access) const;

  const Connection& connection_;
  uint64_t image_bytes_left_;
  uint64_t image_bytes_made_ = 0;
  std::vector<Block> buffer_blocks_;
  std::vector<Block> image_blocks_;
};

}  // namespace kiln::vk
