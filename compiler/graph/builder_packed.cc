// The builder's packed constants and their dequantisation.
#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/packed_folding.h"

namespace kiln {
namespace {

// Fewer would save less than the alignment of their scales costs.
constexpr int64_t kFewestPacked = 128;
// A shorter vector is a bias or its like, which passes merge with others.
constexpr int64_t kShortestPackedVector = 8192;

}  // namespace

NodeId GraphBuilder::Constant(PackedTensor tensor) {
  const int64_t count = ElementCount(tensor.shape());
  if (!CountConstant(PackedBytes(tensor.encoding(), count))) return kPlaceholder;
  const ValueType type = IsInteger(tensor.encoding()) ? ValueType::kInt : ValueType::kFloat;
  if (count < kShortestPackedVector && std::ranges::count(tensor.shape(), count) > 0) {
    return Constant(tensor.Unpack(HostTypeOf(type)));
  }
  return AppendPacked(std::move(tensor), type);
}

NodeId GraphBuilder::AppendPacked(PackedTensor tensor, ValueType type) {
  Shape shape = tensor.shape();
  op::Constant constant;
  if (ElementCount(shape) < kFewestPacked) {
    constant.tensor = std::make_shared<const Tensor>(tensor.Unpack(HostTypeOf(type)));
  } else {
    constant.packed = std::make_shared<const PackedTensor>(std::move(tensor));
  }
  return Append({std::move(constant), {}, type, std::move(shape)});
}

NodeId GraphBuilder::Pick(NodeId constant, int axis, const Ints& indices) {
  Shape result = shape(constant);
  if (!CountFolding(0, static_cast<double>(indices.size()))) return kPlaceholder;
  Ints all(std::min(result[axis], std::ssize(indices) + 1));
  std::iota(all.begin(), all.end(), 0);
  if (indices == all) return constant;
  result[axis] = std::ssize(indices);
  const NodeId picks = Integers(indices, {result[axis]});
  if (!Check(CheckShape(result))) return kPlaceholder;
  return Fold({op::Gather{axis}, {constant, picks}, type(constant), std::move(result)}, 1);
}

NodeId GraphBuilder::BlockParameter(NodeId parameter, const Shape& grid) {
  if (node(parameter).Is<op::Dequantize>()) parameter = Unpacked(parameter);
  parameter = RaiseRank(Map(ScalarOp::kToFloat, {parameter}), static_cast<int>(grid.size()));
  const auto fits = [](int64_t given, int64_t blocks) { return given == 1 || given == blocks; };
  if (!std::ranges::equal(node(parameter).shape, grid, fits)) {
    return Fail(absl::StrCat("the quantisation parameters ", ToString(shape(parameter)),
                             " do not fit the blocks ", ToString(grid)));
  }
  const Tensor* values = ConstantValue(parameter);
  if (values == nullptr || values->bytes.empty()) return parameter;
  const auto words = values->As<int32_t>();
  if (std::ranges::adjacent_find(words, std::not_equal_to()) != words.end()) return parameter;
  const Ints ones(grid.size(), 1);
  return Slice(parameter, Ints(grid.size(), 0), ones, ones);
}

NodeId GraphBuilder::Dequantize(NodeId codes, NodeId scales, NodeId zero_points, Ints block) {
  if (!IsConstant(codes) || !IsConstant(scales) || !IsConstant(zero_points)) {
    Fail("weights in blocks and their scales must be known when compiling",
         absl::StatusCode::kUnimplemented);
  }
  const Shape result = shape(codes);
  if (block.size() != result.size() ||
      std::ranges::any_of(block, [](int64_t n) { return n < 1; })) {
    Fail(absl::StrCat("blocks of ", ToString(block), " do not suit ", ToString(result)));
  }
  if (!ok()) return kPlaceholder;
  if (node(codes).Is<op::Dequantize>()) codes = Unpacked(codes);
  codes = Map(ScalarOp::kToFloat, {codes});
  const Shape grid = BlockGrid(result, block);
  scales = BlockParameter(scales, grid);
  zero_points = BlockParameter(zero_points, grid);
  if (!ok()) return kPlaceholder;
  for (int axis = 0; axis < std::ssize(result); ++axis) {
    if (extent(scales, axis) == 1 && extent(zero_points, axis) == 1) block[axis] = result[axis];
  }
  const auto is_only = [&](NodeId id, double value) {
    return ElementCount(node(id).shape) == 1 && FirstElement(*ConstantValue(id)) == value;
  };
  if (is_only(scales, 1) && is_only(zero_points, 0)) return codes;
  return Emit(
      {op::Dequantize{std::move(block)}, {codes, scales, zero_points}, ValueType::kFloat, result});
}

std::optional<NodeId> GraphBuilder::FoldPacked(const Node& node) {
  const NodeId first = node.operands[0];
  const PackedTensor* packed = PackedValue(graph_[first]);
  if (const auto* map = node.As<op::Map>(); map != nullptr && packed != nullptr) {
    if (map->op == ScalarOp::kToFloat) return AppendPacked(*packed, ValueType::kFloat);
    const bool are_halves = packed->encoding() != Encoding::kBfloat16;
    if (map->op == ScalarOp::kRoundToHalf && are_halves) return first;
  }
  if (node.Is<op::Map>()) return AsDequantize(*this, node);
  std::optional<PackedTensor> moved = MoveCodes(*this, node);
  if (!moved) return MoveQuantized(*this, node);
  // A view that shares its codes here is still written out in a plan.
  const auto bytes = static_cast<double>(PackedBytes(moved->encoding(), ElementCount(node.shape)));
  const bool is_copy = moved->storage().data() != packed->storage().data();
  if (!CountFolding(is_copy || !node.Is<op::Reshape>() ? bytes : 0, is_copy ? bytes : 0)) {
    return kPlaceholder;
  }
  return AppendPacked(*std::move(moved), node.type);
}

}  // namespace kiln
