// Operators that rearrange, join, split and pad tensors, or make them from a shape.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::tflite {
namespace {

// The new shape is the second input if that is a vector, and else an option.
Outputs Reshape(GraphBuilder& b, const Operator& op) {
  const std::optional<NodeId> given = op.OptionalInput(1);
  if (given && b.rank(*given) == 1) {
    return {ReshapeToSizes(b, op.Input(0), ReadShape(b, *given, "the new shape"))};
  }
  Shape shape = ToInts(op.Options<fb::ReshapeOptions>().new_shape());
  // Early converters write a scalar's shape this way.
  if (shape == Shape{0}) shape.clear();
  return {ReshapeToSizes(b, op.Input(0), ToSizes(shape))};
}

// Without a list, every axis of extent 1 goes.
Outputs SqueezeAxes(GraphBuilder& b, const Operator& op) {
  const Ints axes = ToInts(op.Options<fb::SqueezeOptions>().axes());
  return {axes.empty() ? SqueezeAll(b, op.Input(0)) : Squeeze(b, op.Input(0), axes)};
}

Outputs ExpandDims(GraphBuilder& b, const Operator& op) {
  return {Unsqueeze(b, op.Input(0), op.ConstantInts(1, "the axis", 1))};
}

Outputs Transpose(GraphBuilder& b, const Operator& op) {
  return {b.Transpose(op.Input(0), op.ConstantInts(1, "the permutation"))};
}

Outputs ReverseAxes(GraphBuilder& b, const Operator& op) {
  return {Reverse(b, op.Input(0), op.ConstantInts(1, "the axes"))};
}

Outputs Repeat(GraphBuilder& b, const Operator& op) {
  return {TileBySizes(b, op.Input(0), ReadShape(b, op.Input(1), "the multiples"))};
}

Outputs Broadcast(GraphBuilder& b, const Operator& op) {
  return {BroadcastToSizes(b, op.Input(0), ReadShape(b, op.Input(1), "the new shape"))};
}

Outputs Concatenation(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::ConcatenationOptions>();
  std::vector<NodeId> parts = op.Inputs();
  // Scalars join into a vector.
  for (NodeId& part : parts) part = b.rank(part) == 0 ? b.Reshape(part, {1}) : part;
  return {Activate(b, b.Concat(parts, options.axis()), options.activation())};
}

Outputs Pack(GraphBuilder& b, const Operator& op) {
  return {Stack(b, op.Inputs(), op.Options<fb::PackOptions>().axis())};
}

Outputs Unpack(GraphBuilder& b, const Operator& op) {
  const int64_t axis = op.Options<fb::UnpackOptions>().axis();
  Outputs parts = Split(b, op.Input(0), axis, Sizes(op.output_count(), 1));
  for (NodeId& part : parts) part = Squeeze(b, part, {axis});
  return parts;
}

Outputs SplitEvenly(GraphBuilder& b, const Operator& op) {
  const int64_t axis = op.ConstantInts(0, "the axis", 1)[0];
  const Size size = b.size(op.Input(1), axis) / op.output_count();
  return Split(b, op.Input(1), axis, Sizes(op.output_count(), size));
}

// A size of -1 takes what the others leave.
Outputs SplitBySizes(GraphBuilder& b, const Operator& op) {
  Sizes sizes = op.SizesOf(1, "the sizes", op.output_count());
  const int64_t axis = op.ConstantInts(2, "the axis", 1)[0];
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    *rest = *rest + b.size(op.Input(0), axis) - std::reduce(sizes.begin(), sizes.end());
  }
  return Split(b, op.Input(0), axis, sizes);
}

struct Margins {
  Sizes before, after;
};

// An input that has a pair of amounts for each of `axes` axes.
Margins ReadMargins(const Operator& op, int index, int64_t axes) {
  const Sizes pairs = op.SizesOf(index, "the margins", 2 * axes);
  Margins margins;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    margins.before.push_back(pairs[i]);
    margins.after.push_back(pairs[i + 1]);
  }
  return margins;
}

NodeId PadBy(GraphBuilder& b, const Operator& op, NodeId x, const Margins& margins,
             PadMode mode = PadMode::kConstant, std::optional<NodeId> fill = {}) {
  if (!b.ok()) return x;
  return PadBySizes(b, x, margins.before, margins.after, mode,
                    fill ? *fill : b.Scalar(op.zero(), b.type(x)));
}

Outputs PadWithConstant(GraphBuilder& b, const Operator& op) {
  const NodeId x = op.Input(0);
  return {PadBy(b, op, x, ReadMargins(op, 1, b.rank(x)), PadMode::kConstant, op.OptionalInput(2))};
}

Outputs MirrorPad(GraphBuilder& b, const Operator& op) {
  const Margins margins = ReadMargins(op, 1, b.rank(op.Input(0)));
  const bool symmetric = op.Options<fb::MirrorPadOptions>().symmetric();
  return {PadBy(b, op, op.Input(0), margins, symmetric ? PadMode::kSymmetric : PadMode::kReflect)};
}

Outputs SpreadDepth(GraphBuilder& b, const Operator& op) {
  return {DepthToSpace(b, op.Input(0), op.Options<fb::DepthToSpaceOptions>().block_size())};
}

Outputs GatherDepth(GraphBuilder& b, const Operator& op) {
  return {SpaceToDepth(b, op.Input(0), op.Options<fb::SpaceToDepthOptions>().block_size())};
}

// The operands of the moves between batch and space, with an entry for every axis of the input.
struct Blocking {
  Ints blocks;
  Margins margins;
};

Blocking ReadBlocking(GraphBuilder& b, const Operator& op) {
  const int rank = b.rank(op.Input(0));
  Ints blocks = op.ConstantInts(1, "the block's shape");
  if (std::ssize(blocks) >= rank || !CheckShape(blocks).ok() || ElementCount(blocks) == 0) {
    b.Fail(absl::StrCat("blocks of ", ToString(blocks), " do not suit ",
                        ToString(b.shape(op.Input(0)))));
    return {};
  }
  if (!b.IsConstant(op.Input(2))) b.RefuseUnknown("the margins");
  const Margins margins = ReadMargins(op, 2, std::ssize(blocks));
  const auto extend = [&](auto list, int64_t neutral) {
    list.insert(list.begin(), neutral);
    list.resize(rank, neutral);
    return list;
  };
  return {extend(blocks, 1), {extend(margins.before, 0), extend(margins.after, 0)}};
}

// The batch becomes [place in the block..., batch], so the last axis is moved there first.
Outputs SpaceToBatch(GraphBuilder& b, const Operator& op) {
  const auto [blocks, margins] = ReadBlocking(b, op);
  NodeId x = PadBy(b, op, op.Input(0), margins);
  for (int axis = b.rank(x) - 1; axis > 0 && b.ok(); --axis) {
    Shape shape = b.shape(x);
    shape[axis] /= blocks[axis];
    Shape split = shape;
    split.insert(split.begin() + axis + 1, blocks[axis]);
    shape[0] *= blocks[axis];
    if (blocks[axis] > 1) x = b.Reshape(MoveAxis(b, b.Reshape(x, split), axis + 1, 0), shape);
  }
  return {x};
}

Outputs BatchToSpace(GraphBuilder& b, const Operator& op) {
  auto [blocks, margins] = ReadBlocking(b, op);
  NodeId x = op.Input(0);
  for (int axis = 1; axis < b.rank(x) && b.ok(); ++axis) {
    Shape shape = b.shape(x);
    shape[0] /= blocks[axis];
    Shape split = shape;
    split.insert(split.begin(), blocks[axis]);
    shape[axis] *= blocks[axis];
    if (blocks[axis] > 1) x = b.Reshape(MoveAxis(b, b.Reshape(x, split), 0, axis + 1), shape);
    margins.before[axis] = margins.before[axis] * -1;
    margins.after[axis] = margins.after[axis] * -1;
  }
  return {PadBy(b, op, x, margins)};
}

Outputs ShapeOf(GraphBuilder& b, const Operator& op) { return {b.ValuesOf(b.sizes(op.Input(0)))}; }

Outputs RankOf(GraphBuilder& b, const Operator& op) {
  return {b.Integers({b.rank(op.Input(0))}, {})};
}

Outputs BroadcastShapes(GraphBuilder& b, const Operator& op) {
  const int64_t rank = std::max(b.extent(op.Input(0), 0), b.extent(op.Input(1), 0));
  const auto raised = [&](NodeId shape) {
    return Pad(b, shape, {rank - b.extent(shape, 0)}, {0}, PadMode::kConstant, 1);
  };
  const NodeId first = raised(op.Input(0));
  const NodeId second = raised(op.Input(1));
  return {Select(b, Equal(b, first, 1), second, first)};
}

Outputs Fill(GraphBuilder& b, const Operator& op) {
  const Sizes shape = ReadShape(b, op.Input(0), "the shape");
  return {BroadcastToSizes(b, b.Reshape(op.Input(1), {}), shape)};
}

Outputs ZerosLike(GraphBuilder& b, const Operator& op) {
  return {FilledLike(b, op.Input(0), op.zero(), b.type(op.Input(0)))};
}

Outputs Range(GraphBuilder& b, const Operator& op) {
  const NodeId start = b.Reshape(op.Input(0), {});
  const NodeId limit = b.Reshape(op.Input(1), {});
  const NodeId step = b.Reshape(op.Input(2), {});
  const Size count = CountSteps(b, start, limit, step);
  if (count.max() < 0) return {b.Fail("the step does not lead to the limit")};
  return {Add(b, start, Mul(b, Cast(b, Iota(b, count), b.type(step)), step))};
}

constexpr OperatorRule kShapeRules[] = {
    {"BATCH_TO_SPACE_ND", BatchToSpace, Results::kMoved},
    {"BROADCAST_ARGS", BroadcastShapes},
    {"BROADCAST_TO", Broadcast, Results::kMoved},
    {"CONCATENATION", Concatenation, Results::kMoved, ComplexUse::kMoves},
    {"DEPTH_TO_SPACE", SpreadDepth, Results::kMoved},
    {"EXPAND_DIMS", ExpandDims, Results::kMoved, ComplexUse::kMoves},
    {"FILL", Fill, Results::kMoved},
    {"MIRROR_PAD", MirrorPad, Results::kMoved},
    {"PACK", Pack, Results::kMoved, ComplexUse::kMoves},
    {"PAD", PadWithConstant, Results::kMoved},
    {"PADV2", PadWithConstant, Results::kMoved},
    {"RANGE", Range},
    {"RANK", RankOf},
    {"RESHAPE", Reshape, Results::kMoved, ComplexUse::kMoves},
    {"REVERSE_V2", ReverseAxes, Results::kMoved},
    {"SHAPE", ShapeOf, Results::kComputed, ComplexUse::kTakes},
    {"SPACE_TO_BATCH_ND", SpaceToBatch, Results::kMoved},
    {"SPACE_TO_DEPTH", GatherDepth, Results::kMoved},
    {"SPLIT", SplitEvenly, Results::kMoved, ComplexUse::kMoves},
    {"SPLIT_V", SplitBySizes, Results::kMoved, ComplexUse::kMoves},
    {"SQUEEZE", SqueezeAxes, Results::kMoved, ComplexUse::kMoves},
    {"TILE", Repeat, Results::kMoved},
    {"TRANSPOSE", Transpose, Results::kMoved, ComplexUse::kMoves},
    {"UNPACK", Unpack, Results::kMoved, ComplexUse::kMoves},
    {"ZEROS_LIKE", ZerosLike, Results::kMoved},
};

}  // namespace

std::span<const OperatorRule> ShapeRules() { return kShapeRules; }

}  // namespace kiln::tflite
