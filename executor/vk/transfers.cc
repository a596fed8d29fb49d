#include "executor/vk/transfers.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "executor/runtime/backend.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

constexpr uint64_t kLargestStagingBuffer = 4 << 20;

uint64_t RowBytes(const Buffer& buffer) {
  return buffer.type == StorageType::kTexture ? buffer.width * buffer.texel_bytes() : 1;
}

}  // namespace

absl::Status Transfers::Prepare(std::span<const MemoryObject::Shared> objects) {
  Buffer staging;
  std::vector<VkImageMemoryBarrier> transitions;
  for (const MemoryObject::Shared& object : objects) {
    if (object == nullptr || object->mapped() != nullptr) continue;
    const Buffer& buffer = object->description();
    staging.size =
        std::max({staging.size, std::min(buffer.size, kLargestStagingBuffer), RowBytes(buffer)});
    if (buffer.type != StorageType::kTexture) continue;
    transitions.push_back({.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                           .oldLayout = VK_IMAGE_LAYOUT_UNDEFINED,
                           .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                           .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                           .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                           .image = object->image(),
                           .subresourceRange = kWholeImage});
  }
  if (staging.size == 0) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(
      staging_, MemoryObject::Allocate(connection_, allocator_, staging, HostAccess::kStaging));
  if (transitions.empty()) return absl::OkStatus();
  return submissions_.RunOnce([&](VkCommandBuffer commands) {
    api().vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                               VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr, 0, nullptr,
                               CountOf(transitions), transitions.data());
    return absl::OkStatus();
  });
}

absl::Status Transfers::Write(const MemoryObject& object, const Region& region, const void* bytes) {
  if (object.mapped() != nullptr) {
    KILN_RETURN_IF_ERROR(submissions_.Finish());
    std::memcpy(object.mapped() + region.offset, bytes, region.size);
    return absl::OkStatus();
  }
  return ForEachPiece(object, region, [&](const Piece& piece) {
    std::memcpy(staging_->mapped(), static_cast<const std::byte*>(bytes) + piece.start, piece.size);
    return Copy(object, region, piece, Direction::kToDevice);
  });
}

absl::Status Transfers::Read(const MemoryObject& object, const Region& region, void* bytes) {
  if (object.mapped() != nullptr) {
    KILN_RETURN_IF_ERROR(submissions_.Finish());
    std::memcpy(bytes, object.mapped() + region.offset, region.size);
    return absl::OkStatus();
  }
  return ForEachPiece(object, region, [&](const Piece& piece) {
    KILN_RETURN_IF_ERROR(Copy(object, region, piece, Direction::kToHost));
    std::memcpy(static_cast<std::byte*>(bytes) + piece.start, staging_->mapped(), piece.size);
    return absl::OkStatus();
  });
}

// No region starts inside a word, so filling the last one whole touches no other.
absl::Status Transfers::Fill(const MemoryObject& object, const Region& region, uint8_t byte) {
  return submissions_.RunOnce([&](VkCommandBuffer commands) {
    api().vkCmdFillBuffer(commands, object.buffer(), region.offset, InWholeWords(region.size),
                          byte * 0x01010101U);
    Barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, kAllThatFollows);
    return absl::OkStatus();
  });
}

absl::Status Transfers::ForEachPiece(const MemoryObject& object, const Region& region,
                                     absl::FunctionRef<absl::Status(const Piece&)> visit) const {
  const uint64_t row = RowBytes(object.description());
  const uint64_t most = staging_->description().size / row * row;
  for (uint64_t start = 0; start < region.size; start += most) {
    KILN_RETURN_IF_ERROR(visit({start, std::min(most, region.size - start)}));
  }
  return absl::OkStatus();
}

absl::Status Transfers::Copy(const MemoryObject& object, const Region& region, const Piece& piece,
                             Direction direction) {
  const Buffer& buffer = object.description();
  const bool is_upload = direction == Direction::kToDevice;
  VkBuffer staging = staging_->buffer();
  return submissions_.RunOnce([&](VkCommandBuffer commands) {
    const auto copy_texels = [&](const Rectangle& part) {
      const VkBufferImageCopy copy = {
          .bufferOffset = part.offset,
          .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
          .imageOffset = {0, static_cast<int32_t>(piece.start / RowBytes(buffer) + part.row), 0},
          .imageExtent = {static_cast<uint32_t>(part.width), static_cast<uint32_t>(part.height),
                          1}};
      if (is_upload) {
        api().vkCmdCopyBufferToImage(commands, staging, object.image(), VK_IMAGE_LAYOUT_GENERAL, 1,
                                     &copy);
      } else {
        api().vkCmdCopyImageToBuffer(commands, object.image(), VK_IMAGE_LAYOUT_GENERAL, staging, 1,
                                     &copy);
      }
      return absl::OkStatus();
    };
    if (buffer.type == StorageType::kTexture) {
      KILN_RETURN_IF_ERROR(ForEachRectangle(buffer, {.size = piece.size}, copy_texels));
    } else if (is_upload) {
      const VkBufferCopy copy = {0, region.offset + piece.start, piece.size};
      api().vkCmdCopyBuffer(commands, staging, object.buffer(), 1, &copy);
    } else {
      const VkBufferCopy copy = {region.offset + piece.start, 0, piece.size};
      api().vkCmdCopyBuffer(commands, object.buffer(), staging, 1, &copy);
    }
    Barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, kAllThatFollows);
    return absl::OkStatus();
  });
}

}  // namespace kiln::vk
