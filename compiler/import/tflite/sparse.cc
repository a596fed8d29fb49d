#include "compiler/import/tflite/sparse.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/graph/selection.h"
#include "plan_format/support/status_macros.h"

namespace kiln::tflite {
namespace {

// One axis of the blocked tensor, in the dense tensor's elements.
struct BlockedAxis {
  int64_t extent = 1;
  int64_t stride = 1;
};

absl::Status Inconsistent(const std::string& what) {
  return absl::InvalidArgumentError("the sparse tensor has inconsistent " + what);
}

Ints ReadList(fb::IndexList type, const void* list) {
  if (list == nullptr) return {};
  switch (type) {
    case fb::IndexList::Int32List:
      return ToInts(static_cast<const fb::Int32List*>(list)->values());
    case fb::IndexList::Uint16List:
      return ToInts(static_cast<const fb::Uint16List*>(list)->values());
    case fb::IndexList::Uint8List:
      return ToInts(static_cast<const fb::Uint8List*>(list)->values());
    default:
      return {};
  }
}

// The axis that each level of the tree runs along.
absl::StatusOr<std::vector<BlockedAxis>> LevelAxes(const fb::Sparsity& sparsity,
                                                   const Shape& shape) {
  const Ints order = ToInts(sparsity.level_axes());
  const Ints blocked = ToInts(sparsity.blocked_axes());
  const Ints all = Consecutive(0, std::ssize(shape) + std::ssize(blocked));
  if (sparsity.levels() == nullptr || sparsity.levels()->size() != all.size() ||
      blocked.size() > shape.size() || !std::ranges::is_permutation(order, all)) {
    return Inconsistent("levels");
  }
  std::vector<BlockedAxis> axes;
  for (auto extent = shape.begin(); extent != shape.end(); ++extent) {
    axes.push_back({*extent, ElementCount({extent + 1, shape.end()})});
  }
  for (const int64_t axis : blocked) {
    const auto level = std::ranges::find(order, std::ssize(axes)) - order.begin();
    const int64_t block = sparsity.levels()->Get(level)->dense_extent();
    if (axis < 0 || axis >= std::ssize(shape) || block < 1 || axes[axis].extent < block ||
        axes[axis].extent % block != 0) {
      return Inconsistent("blocks");
    }
    const BlockedAxis whole = axes[axis];
    axes[axis] = {whole.extent / block, whole.stride * block};
    axes.push_back({block, whole.stride});
  }
  std::vector<BlockedAxis> by_level;
  for (const int64_t axis : order) by_level.push_back(axes[axis]);
  return by_level;
}

// The two functions below take the dense offsets of one level's entries to the next level's.
absl::StatusOr<Ints> DescendDense(const Ints& parents, BlockedAxis axis, int64_t most) {
  if (std::ssize(parents) * axis.extent > most) return Inconsistent("extents");
  Ints children;
  children.reserve(parents.size() * axis.extent);
  for (const int64_t parent : parents) {
    for (int64_t i = 0; i < axis.extent; ++i) children.push_back(parent + i * axis.stride);
  }
  return children;
}

absl::StatusOr<Ints> DescendCompressed(const Ints& parents, BlockedAxis axis,
                                       const fb::SparseLevel& level) {
  const Ints segments = ReadList(level.segments_type(), level.segments());
  const Ints indices = ReadList(level.indices_type(), level.indices());
  if (segments.size() != parents.size() + 1 || segments.front() != 0 ||
      segments.back() > std::ssize(indices) || !std::ranges::is_sorted(segments)) {
    return Inconsistent("segments");
  }
  Ints children;
  for (size_t parent = 0; parent < parents.size(); ++parent) {
    for (int64_t i = segments[parent]; i < segments[parent + 1]; ++i) {
      if (indices[i] < 0 || indices[i] >= axis.extent) return Inconsistent("indices");
      children.push_back(parents[parent] + indices[i] * axis.stride);
    }
  }
  return children;
}

}  // namespace

absl::StatusOr<Tensor> Densify(const fb::Sparsity& sparsity, const Tensor& values,
                               const Shape& shape) {
  if (ElementCount(shape) == 0) return Tensor::Zeros(values.type, shape);
  KILN_ASSIGN_OR_RETURN(const std::vector<BlockedAxis> axes, LevelAxes(sparsity, shape));
  Ints offsets = {0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const fb::SparseLevel& level = *sparsity.levels()->Get(i);
    KILN_ASSIGN_OR_RETURN(offsets, level.is_compressed()
                                       ? DescendCompressed(offsets, axes[i], level)
                                       : DescendDense(offsets, axes[i], ElementCount(shape)));
  }
  if (std::ssize(offsets) > ElementCount(values.shape)) return Inconsistent("values");

  Tensor dense = Tensor::Zeros(values.type, shape);
  const size_t size = SizeOf(values.type);
  for (size_t i = 0; i < offsets.size(); ++i) {
    std::memcpy(&dense.bytes[offsets[i] * size], &values.bytes[i * size], size);
  }
  return dense;
}

}  // namespace kiln::tflite
