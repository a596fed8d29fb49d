#include "compiler/graph/packed_folding.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/graph/interval.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

// An op::Dequantize node, taken apart.
struct Quantized {
  NodeId codes;
  // The scales and the zero points.
  std::array<NodeId, 2> parameters;
  Ints block;

  NodeId Build(GraphBuilder& b) const {
    return b.Dequantize(codes, parameters[0], parameters[1], block);
  }
};

std::optional<Quantized> TakeApart(const GraphBuilder& b, NodeId id) {
  const Node& node = b.node(id);
  const auto* dequantize = node.As<op::Dequantize>();
  if (dequantize == nullptr) return std::nullopt;
  return Quantized{node.operands[0], {node.operands[1], node.operands[2]}, dequantize->block};
}

Ints ClampedIndices(const GraphBuilder& b, const Node& gather) {
  const int64_t extent = b.node(gather.operands[0]).shape[gather.As<op::Gather>()->axis];
  Ints indices;
  for (const int64_t index : b.ConstantValue(gather.operands[1])->As<int32_t>()) {
    indices.push_back(std::clamp<int64_t>(index, 0, extent - 1));
  }
  return indices;
}

// The old block of each new one, along an axis on which element i was element start + i * step.
Ints SourceBlocks(int64_t extent, int64_t block, int64_t old_block, int64_t start = 0,
                  int64_t step = 1) {
  Ints sources;
  for (int64_t i = 0; i < extent; i += block) sources.push_back((start + i * step) / old_block);
  return sources;
}

// Blocks of `to` that each lie within one block of `from`.
Ints BlockAfterReshape(const Shape& from, const Ints& block, const Shape& to) {
  Ints result(to.size(), 1);
  for (const AxisGroup& group : GroupAxes(from, to)) {
    if (group.from.size() == 1 && group.to.size() == 1) {
      result[group.to[0]] = block[group.from[0]];
      continue;
    }
    // Their elements share a block in runs of this length.
    int64_t run = 1;
    for (auto axis = group.from.rbegin(); axis != group.from.rend(); ++axis) {
      run *= std::gcd(block[*axis], from[*axis]);
      if (block[*axis] < from[*axis]) break;
    }
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); run /= to[*axis++]) {
      result[*axis] = std::gcd(run, to[*axis]);
      if (result[*axis] < to[*axis]) break;
    }
  }
  return result;
}

std::optional<NodeId> ReshapeQuantized(GraphBuilder& b, Quantized x, const Shape& to) {
  const Shape from = b.shape(x.codes);
  const Ints block = BlockAfterReshape(from, x.block, to);
  const Shape grid = BlockGrid(to, block);
  const int64_t blocks = ElementCount(grid);
  if (blocks * kFewestCodesPerScale > ElementCount(to)) return std::nullopt;
  Ints corner_strides = BroadcastStrides(to);
  for (size_t axis = 0; axis < to.size(); ++axis) corner_strides[axis] *= block[axis];
  for (NodeId& parameter : x.parameters) {
    if (SoleValue(b.node(parameter))) {
      parameter = b.Reshape(parameter, {});
      continue;
    }
    if (ElementCount(b.shape(parameter)) == blocks &&
        b.shape(parameter) == BlockGrid(from, x.block)) {
      parameter = b.Reshape(parameter, grid);
      continue;
    }
    const Ints strides = BroadcastStrides(b.shape(parameter));
    Ints sources;
    ForEachRow<1>(grid, {corner_strides}, [&](const Row<1> row) {
      for (int64_t i = 0; i < row.count; ++i) {
        int64_t& source = sources.emplace_back();
        int64_t corner = row.Index(0, i);
        for (size_t axis = from.size(); axis-- > 0; corner /= from[axis]) {
          source += corner % from[axis] / x.block[axis] * strides[axis];
        }
      }
    });
    parameter = b.Reshape(b.Pick(b.Reshape(parameter, {-1}), 0, sources), grid);
  }
  return Quantized{b.Reshape(x.codes, to), x.parameters, block}.Build(b);
}

NodeId TransposeQuantized(GraphBuilder& b, const Quantized& x, const Ints& permutation) {
  Quantized result = {b.Transpose(x.codes, permutation), x.parameters};
  for (NodeId& parameter : result.parameters) parameter = b.Transpose(parameter, permutation);
  for (const int64_t axis : permutation) result.block.push_back(x.block[axis]);
  return result.Build(b);
}

// Gives one axis new blocks, each with the parameters of the old block in `sources`.
void Regroup(GraphBuilder& b, Quantized& x, int axis, int64_t block, const Ints& sources) {
  for (NodeId& parameter : x.parameters) {
    if (b.extent(parameter, axis) > 1) parameter = b.Pick(parameter, axis, sources);
  }
  x.block[axis] = block;
}

std::optional<NodeId> SliceQuantized(GraphBuilder& b, Quantized x, const op::Slice& slice,
                                     const Shape& shape) {
  const Shape from = b.shape(x.codes);
  // Padding is the code that stands for 0 under every scale.
  const std::optional<double> zero_point = SoleValue(b.node(x.parameters[1]));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t start = slice.start[axis];
    const int64_t step = slice.step[axis];
    const bool pads = InsideInterval(start, step, shape[axis], from[axis]).size() < shape[axis];
    if (pads && (slice.fill != 0 || !zero_point)) return std::nullopt;
    if (x.block[axis] == from[axis]) continue;
    const int64_t block = step == 1 ? std::gcd(x.block[axis], start) : 1;
    Regroup(b, x, axis, block, SourceBlocks(shape[axis], block, x.block[axis], start, step));
  }
  x.codes = b.Slice(x.codes, slice.start, slice.step, shape, zero_point.value_or(0));
  return b.IsConstant(x.codes) ? std::optional(x.Build(b)) : std::nullopt;
}

NodeId GatherQuantized(GraphBuilder& b, Quantized x, const Node& gather) {
  const int axis = gather.As<op::Gather>()->axis;
  Ints indices = ClampedIndices(b, gather);
  x.codes = b.Pick(x.codes, axis, indices);
  for (int64_t& index : indices) index /= x.block[axis];
  Regroup(b, x, axis, 1, indices);
  return b.Reshape(x.Build(b), gather.shape);
}

std::optional<NodeId> ConcatQuantized(GraphBuilder& b, const Node& concat) {
  const int joined = concat.As<op::Concat>()->axis;
  std::vector<Quantized> parts;
  Ints block(concat.rank(), 0);
  for (const NodeId operand : concat.operands) {
    const std::optional<Quantized> part = TakeApart(b, operand);
    if (!part) return std::nullopt;
    const Shape shape = b.shape(operand);
    for (int axis = 0; axis < concat.rank(); ++axis) {
      if (part->block[axis] < shape[axis]) block[axis] = std::gcd(block[axis], part->block[axis]);
    }
    block[joined] = std::gcd(block[joined], shape[joined]);
    parts.push_back(*part);
  }
  for (int axis = 0; axis < concat.rank(); ++axis) {
    if (block[axis] == 0) block[axis] = concat.shape[axis];
  }
  std::array<std::vector<NodeId>, 3> operands;
  for (Quantized& part : parts) {
    for (int axis = 0; axis < concat.rank(); ++axis) {
      const Ints sources = SourceBlocks(b.extent(part.codes, axis), block[axis], part.block[axis]);
      for (NodeId& parameter : part.parameters) parameter = b.Pick(parameter, axis, sources);
    }
    operands[0].push_back(part.codes);
    operands[1].push_back(part.parameters[0]);
    operands[2].push_back(part.parameters[1]);
  }
  const NodeId codes = b.Concat(operands[0], joined);
  return Quantized{codes, {b.Concat(operands[1], joined), b.Concat(operands[2], joined)}, block}
      .Build(b);
}

// Packed integers, or their difference from zero points.
std::optional<Quantized> AsUnscaled(GraphBuilder& b, NodeId id) {
  if (const std::optional<Quantized> x = TakeApart(b, id)) {
    return SoleValue(b.node(x->parameters[0])) == 1 ? x : std::nullopt;
  }
  if (!IsInteger(EncodingOf(b.node(id)))) return std::nullopt;
  return Quantized{id, {b.Scalar(1), b.Scalar(0)}, b.shape(id)};
}

}  // namespace

std::optional<NodeId> MoveQuantized(GraphBuilder& b, const Node& view) {
  const std::optional<Quantized> x = TakeApart(b, view.operands[0]);
  if (!x) return std::nullopt;
  if (view.Is<op::Reshape>()) return ReshapeQuantized(b, *x, view.shape);
  if (const auto* transpose = view.As<op::Transpose>()) {
    return TransposeQuantized(b, *x, transpose->permutation);
  }
  if (const auto* slice = view.As<op::Slice>()) return SliceQuantized(b, *x, *slice, view.shape);
  if (view.Is<op::Gather>() && b.ConstantValue(view.operands[1]) != nullptr) {
    return GatherQuantized(b, *x, view);
  }
  return view.Is<op::Concat>() ? ConcatQuantized(b, view) : std::nullopt;
}

std::optional<NodeId> AsDequantize(GraphBuilder& b, const Node& map) {
  if (!map.Is<op::Map>() || map.type != ValueType::kFloat) return std::nullopt;
  const ScalarOp op = map.As<op::Map>()->op;
  NodeId weights = map.operands.front();
  NodeId parameter = map.operands.back();
  if (op == ScalarOp::kMul && b.shape(weights) != map.shape) std::swap(weights, parameter);
  if (!IsAmong(op, {ScalarOp::kSub, ScalarOp::kMul}) || b.shape(weights) != map.shape ||
      !b.node(parameter).Is<op::Constant>()) {
    return std::nullopt;
  }
  std::optional<Quantized> x = AsUnscaled(b, weights);
  if (!x || (op == ScalarOp::kSub && x->codes != weights)) return std::nullopt;
  for (int axis = 0; axis < map.rank(); ++axis) {
    if (b.extent(parameter, axis) == 1) continue;
    if (x->block[axis] != 1 && x->block[axis] != map.shape[axis]) return std::nullopt;
    x->block[axis] = 1;
  }
  x->parameters[op == ScalarOp::kMul ? 0 : 1] = parameter;
  return x->Build(b);
}

}  // namespace kiln
