#include "compiler/target/storage_types.h"

#include <algorithm>

#include "compiler/target/gpu_traits.h"

namespace kiln {
namespace {

bool Offers(const GpuInfo& gpu, StorageType type) {
  if (type == StorageType::kBuffer) return true;
  if (gpu.limits.read_images == 0 || gpu.limits.written_images == 0) return false;
  if (type == StorageType::kTexture) return gpu.limits.texture_side > 0;
  return gpu.backend != Backend::kOpenGl && gpu.limits.image_buffer_texels > 0;
}

}  // namespace

absl::StatusOr<std::vector<StorageType>> ListStorageTypes(const GpuInfo& gpu,
                                                          const InferenceOptions& options) {
  using enum StorageType;
  if (options.storage) {
    if (Offers(gpu, *options.storage)) return std::vector{*options.storage};
    return absl::InvalidArgumentError("this device has no " + Name(*options.storage) + " storage");
  }
  // One arena packs tighter than images can.
  if (PutsMemoryBeforeLatency(options)) return std::vector{kBuffer};
  std::vector types = {kBuffer, kImageBuffer, kTexture};
  std::erase_if(types, [&](StorageType type) { return !Offers(gpu, type); });
  std::ranges::stable_partition(types,
                                [&](StorageType type) { return type == TraitsOf(gpu).storage; });
  return types;
}

}  // namespace kiln
