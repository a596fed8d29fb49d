// The builder's weights: how they are held, folded and dequantised.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/packed_folding.h"

namespace kiln {
namespace {

// Fewer would save less than the alignment of their scales costs.
constexpr int64_t kFewestPacked = 128;
// A shorter vector is a bias or its like, which passes merge with others.
constexpr int64_t kShortestPackedVector = 8192;
// Floats stay in their file only to save the compiler's memory.
constexpr int64_t kFewestFloatsOnDemand = 8192;
// Every read takes these steps again, so the result of a longer recipe is kept.
constexpr int kMostRecipeSteps = 24;

bool IsFew(const Node& constant) {
  return ElementCount(constant.shape) <
         (IsPacked(constant) ? kFewestPacked : kFewestFloatsOnDemand);
}

Node PackedNode(PackedTensor tensor, ValueType type) {
  Shape shape = tensor.shape();
  const op::Constant constant = {.packed = std::make_shared<const PackedTensor>(std::move(tensor))};
  return {constant, {}, type, std::move(shape)};
}

// A view of a packed constant as other strides over its codes.
std::optional<PackedTensor> Restride(const PackedTensor& x, const Node& view) {
  if (view.Is<op::Reshape>()) return x.Reshaped(view.shape);
  if (const auto* transpose = view.As<op::Transpose>()) return x.Transposed(transpose->permutation);
  const auto* slice = view.As<op::Slice>();
  return slice == nullptr ? std::nullopt : x.Sliced(slice->start, slice->step, view.shape);
}

}  // namespace

NodeId GraphBuilder::Constant(PackedTensor tensor) {
  const int64_t count = ElementCount(tensor.shape());
  const ValueType type = IsInteger(tensor.encoding()) ? ValueType::kInt : ValueType::kFloat;
  weight_bytes_ += PackedBytes(tensor.encoding(), count);
  if (weight_bytes_ > kMaxWeightBytes) {
    return Fail(absl::StrCat("the weights are over the limit of ", kMaxWeightBytes, " bytes"),
                absl::StatusCode::kResourceExhausted);
  }
  Node constant = PackedNode(std::move(tensor), type);
  const bool is_vector = std::ranges::count(constant.shape, count) > 0;
  if (IsFew(constant) || (is_vector && count < kShortestPackedVector)) {
    return Constant(PackedValue(constant)->Unpack(HostTypeOf(type)));
  }
  return AppendGiven(std::move(constant));
}

NodeId GraphBuilder::Encoded(NodeId weights, Encoding encoding) {
  if (!ok()) return kPlaceholder;
  const Node floats = {op::Map{ScalarOp::kRound}, {weights}, ValueType::kFloat, shape(weights)};
  Recipe recipe = *AsConstant(graph_, floats).As<op::Constant>()->recipe;
  recipe.encoding = encoding;
  const op::Constant constant = {.recipe = std::make_shared<const Recipe>(std::move(recipe))};
  return AppendWeights({constant, {}, ValueType::kInt, floats.shape});
}

NodeId GraphBuilder::Centered(NodeId codes, NodeId zero_points) {
  using enum ScalarOp;
  const Encoding encoding = EncodingOf(node(codes));
  const bool are_ints = type(codes) == ValueType::kInt && type(zero_points) == ValueType::kInt;
  if (!are_ints || !IsConstant(zero_points)) return Map(kSub, {codes, zero_points});
  zero_points = RaiseRank(ShrinkIfUniform(Unpacked(zero_points)), rank(codes));
  const bool is_centered = SoleValue(node(zero_points)) == 0;
  if (is_centered && encoding != Encoding::kUint8) return codes;
  if (!IsInteger(encoding)) return Map(kSub, {codes, zero_points});

  const NodeId numbers = Map(kSub, {Map(kToFloat, {codes}), Map(kToFloat, {zero_points})});
  if (!ok() || shape(numbers) != shape(codes)) return Map(kSub, {codes, zero_points});
  const auto are_bytes = [](const Tensor& part) {
    return std::ranges::all_of(part.As<float>(), [](float x) { return x >= -128 && x <= 127; });
  };
  if (AllParts(AsConstant(graph_, node(numbers)), are_bytes)) {
    return Encoded(numbers, Encoding::kInt8);
  }
  if (is_centered) return codes;
  return Append({op::Map{kSub}, {codes, zero_points}, ValueType::kInt, shape(codes)});
}

bool GraphBuilder::CentersPackedCodes(const Node& node, const std::vector<NodeId>& operands) const {
  return Applies(node, {ScalarOp::kSub}) && node.type == ValueType::kInt &&
         IsPacked(graph_[operands[0]]) && graph_[operands[0]].shape == node.shape &&
         ConstantValue(operands[1]) != nullptr && rank(operands[1]) == node.rank();
}

int64_t GraphBuilder::MaxElementsOfView(NodeId x) const {
  return std::max(IsPacked(node(x)) ? kMaxWeights : kMaxElements, ElementCount(node(x).shape));
}

NodeId GraphBuilder::AppendGiven(Node constant) {
  if (IsReadOnDemand(constant)) given_weights_ += ElementCount(constant.shape);
  return Append(std::move(constant));
}

NodeId GraphBuilder::AppendWeights(Node constant) {
  const auto count = static_cast<double>(ElementCount(constant.shape));
  const Recipe* recipe = constant.As<op::Constant>()->recipe.get();
  const bool is_long = recipe != nullptr && recipe->steps > kMostRecipeSteps;
  if (!CountFolding(0, count)) return kPlaceholder;
  if (is_long && IsPacked(constant) && !IsFew(constant)) {
    if (!CountFolding(count * sizeof(float), 0)) return kPlaceholder;
    const Tensor codes = ReadCodes(constant, SelectAll(constant.shape));
    std::vector<uint8_t> bytes(PackedBytes(recipe->encoding, ElementCount(constant.shape)));
    PackCodes(codes.As<uint32_t>(), BitsOf(recipe->encoding), bytes.data());
    return Append(PackedNode(
        PackedTensor::Owning(recipe->encoding, constant.shape, std::move(bytes)), constant.type));
  }
  const bool is_kept = is_long || IsFew(constant);
  const NodeId id = Append(std::move(constant));
  return is_kept ? Unpacked(id) : id;
}

NodeId GraphBuilder::ShrinkIfUniform(NodeId constant) {
  if (IsPacked(node(constant)) || !IsUniform(node(constant))) return constant;
  const Ints ones(rank(constant), 1);
  return Slice(constant, Ints(ones.size(), 0), ones, ones);
}

NodeId GraphBuilder::Pick(NodeId constant, int axis, const Ints& indices) {
  Shape result = shape(constant);
  if (!CountFolding(0, static_cast<double>(indices.size()))) return kPlaceholder;
  if (indices == Consecutive(0, std::min(result[axis], std::ssize(indices) + 1))) return constant;
  result[axis] = std::ssize(indices);
  const NodeId picks = Integers(indices, {result[axis]});
  if (!Check(CheckShape(result, kMaxRank, MaxElementsOfView(constant)))) return kPlaceholder;
  return Fold({op::Gather{axis}, {constant, picks}, type(constant), std::move(result)});
}

NodeId GraphBuilder::BlockParameter(NodeId parameter, const Shape& grid) {
  if (node(parameter).Is<op::Dequantize>()) {
    parameter = AppendWeights(AsConstant(graph_, node(parameter)));
  }
  parameter = RaiseRank(Map(ScalarOp::kToFloat, {parameter}), static_cast<int>(grid.size()));
  const auto fits = [](int64_t given, int64_t blocks) { return given == 1 || given == blocks; };
  if (!std::ranges::equal(node(parameter).shape, grid, fits)) {
    return Fail(absl::StrCat("the quantisation parameters ", ToString(shape(parameter)),
                             " do not fit the blocks ", ToString(grid)));
  }
  return ShrinkIfUniform(parameter);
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
  if (node(codes).Is<op::Dequantize>()) codes = AppendWeights(AsConstant(graph_, node(codes)));
  codes = Map(ScalarOp::kToFloat, {codes});
  const Shape grid = BlockGrid(result, block);
  scales = BlockParameter(scales, grid);
  zero_points = BlockParameter(zero_points, grid);
  if (!ok()) return kPlaceholder;
  for (int axis = 0; axis < std::ssize(result); ++axis) {
    if (extent(scales, axis) == 1 && extent(zero_points, axis) == 1) block[axis] = result[axis];
  }
  if (SoleValue(node(scales)) == 1 && SoleValue(node(zero_points)) == 0) return codes;
  return Emit(
      {op::Dequantize{std::move(block)}, {codes, scales, zero_points}, ValueType::kFloat, result});
}

std::optional<NodeId> GraphBuilder::FoldWeights(const Node& node) {
  const NodeId first = node.operands[0];
  if (const auto* map = node.As<op::Map>()) {
    const Encoding encoding = EncodingOf(graph_[first]);
    if (map->op == ScalarOp::kToFloat && encoding != Encoding::kFloat32) {
      return Append({graph_[first].primitive, {}, ValueType::kFloat, node.shape});
    }
    const bool are_halves = encoding == Encoding::kFloat16 || IsInteger(encoding);
    if (map->op == ScalarOp::kRoundToHalf && are_halves) return first;
    if (const std::optional<NodeId> dequantized = AsDequantize(*this, node)) return dequantized;
  } else if (const PackedTensor* packed = PackedValue(graph_[first])) {
    if (std::optional<PackedTensor> view = Restride(*packed, node)) {
      Node constant = PackedNode(*std::move(view), node.type);
      // Any other view is a constant of its own in a plan.
      if (node.Is<op::Reshape>() && !IsFew(constant)) return Append(std::move(constant));
      return AppendWeights(std::move(constant));
    }
  } else if (const std::optional<NodeId> moved = MoveQuantized(*this, node)) {
    return moved;
  }
  if (node.Is<op::Conv, op::MatMul, op::Pool, op::Scan, op::Search, op::Suppress>())
    return std::nullopt;
  Node constant = AsConstant(graph_, node);
  if (node.type != ValueType::kFloat && !IsPacked(constant)) return std::nullopt;
  if (!node.Is<op::Reduce>()) return AppendWeights(std::move(constant));
  if (!CountFolding(0, static_cast<double>(ElementCount(shape(first))))) return kPlaceholder;
  return Unpacked(Append(std::move(constant)));
}

}  // namespace kiln
