// Operators that pick or place elements by index.
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/scatter.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

using enum ScalarOp;

constexpr Indices kIndices = Indices::kFromEitherEnd;

NodeId LowerGather(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const NodeId indices = call.Input(1);
  return Gather(b, data, indices, call.Int("axis", 0), kIndices);
}

NodeId LowerGatherElements(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const NodeId indices = call.Input(1);
  return GatherElements(b, data, indices, call.Int("axis", 0), kIndices);
}

NodeId LowerGatherNd(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const NodeId indices = call.Input(1);
  return GatherNd(b, data, indices, kIndices, call.Int("batch_dims", 0));
}

NodeId LowerOneHot(GraphBuilder& b, Call& call) {
  const int64_t depth = call.ConstantInt(1, "the depth");
  const NodeId given = call.Input(0);
  const NodeId indices =
      WrapNegative(b, IsInteger(b.type(given)) ? given : Cast(b, given, ValueType::kInt), depth);
  const NodeId values = b.Reshape(call.Input(2), {2});
  const NodeId off = SliceAxis(b, values, 0, 0, 1);
  const NodeId on = SliceAxis(b, values, 0, 1, 1);
  return call.Typed(OneHot(b, indices, depth, call.Int("axis", -1), on, off), call.type(2));
}

NodeId LowerTrilu(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const NodeId k = call.Has(1) ? b.Reshape(call.Input(1), {}) : b.Scalar(0, ValueType::kInt);
  const NodeId rows = Iota(b, b.size(x, -2), 0, 2);
  const NodeId diagonals = Sub(b, Iota(b, b.size(x, -1)), rows);
  const bool upper = call.Flag("upper", true);
  return Select(b, upper ? GreaterEqual(b, diagonals, k) : LessEqual(b, diagonals, k), x, 0);
}

NodeId LowerReverseSequence(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const NodeId lengths = call.InputOfRank(1, 1, 1);
  const int64_t time_axis = call.Int("time_axis", 0);
  return ReverseSequences(b, x, lengths, time_axis, call.Int("batch_axis", 1));
}

// Each row of the batch writes its update from its own position on.
NodeId LowerTensorScatter(GraphBuilder& b, Call& call) {
  const NodeId cache = call.Input(0);
  const NodeId update = call.Input(1);
  const int64_t axis = call.Int("axis", -2);
  const bool wraps = call.Choice<bool>("mode", {{"linear", false}, {"circular", true}});
  const int64_t room = b.extent(cache, axis);
  NodeId starts = call.Has(2) ? call.InputOfRank(2, 1, 1) : b.Integers({0}, {1});
  if (wraps) {
    starts = FloorMod(b, starts, static_cast<double>(room));
  } else {
    CheckWithin(b, starts, 0, room - b.extent(update, axis), "a position");
  }
  const NodeId first = AlignWithAxis(b, Cast(b, starts, ValueType::kInt), cache, 0);
  const NodeId offsets = Sub(b, Iota(b, room, axis, b.rank(cache)), first);
  return Overwrite(b, cache, update, axis, wraps ? WrapNegative(b, offsets, room) : offsets);
}

// Writes each item of input 2 to the item of `data` that its target names, or combines the two. The
// first `indexed` axes of `data` hold its items.
NodeId ScatterItems(GraphBuilder& b, Call& call, NodeId data, int64_t indexed, NodeId targets) {
  const auto op = call.Choice<std::optional<ScalarOp>>(
      "reduction",
      {{"none", {}}, {"add", kAdd}, {"mul", kMul}, {"max", kMax}, {"min", kMin}, {"mean", kAdd}});
  const Sizes sizes = b.sizes(data);
  Sizes given = b.sizes(targets);
  given.insert(given.end(), sizes.begin() + indexed, sizes.end());
  const NodeId flat = FlattenTargets(b, targets);
  const NodeId old = Flatten(b, b.AtBounds(data), indexed);
  const NodeId updates = b.Reshape(b.AtBounds(ReshapeToSizes(b, call.Input(2), given)),
                                   {b.extent(flat, 0), b.extent(old, 1)});
  if (!b.ok() || ElementCount(b.shape(updates)) == 0) return data;
  const int64_t rows = b.extent(old, 0);
  const ValueType type = b.type(data);
  NodeId result;
  if (op) {
    result = Binary(b, *op, old, CombineByTarget(b, *op, flat, updates, rows, Identity(*op, type)));
    if (call.String("reduction") == "mean") {
      const NodeId ones = b.Filled(1, type, {b.extent(flat, 0), 1});
      const NodeId count = Add(b, CombineByTarget(b, kAdd, flat, ones, rows, 0), 1);
      result = IsReal(type) ? Div(b, result, count) : FloorDiv(b, result, count);
    }
    result = Cast(b, result, call.type(0));
  } else {
    const NodeId writers = LastWriters(b, flat, rows);
    const NodeId is_kept = Unsqueeze(b, Less(b, writers, 0), {1});
    result = Select(b, is_kept, old, b.Gather(updates, writers, 0));
  }
  return b.WithSizes(b.Reshape(result, ShapeFor(sizes)), sizes);
}

NodeId LowerScatterElements(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const NodeId positions = FlatPositions(b, b.sizes(data));
  const NodeId indices = call.Input(1);
  const NodeId targets = GatherElements(b, positions, indices, call.Int("axis", 0), kIndices);
  return ScatterItems(b, call, data, b.rank(data), targets);
}

NodeId LowerScatterNd(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const NodeId indices = call.Input(1);
  Sizes indexed = b.sizes(data);
  indexed.resize(std::min<int64_t>(b.extent(indices, -1), b.rank(data)));
  const NodeId targets = GatherNd(b, FlatPositions(b, indexed), indices, kIndices);
  return ScatterItems(b, call, data, std::ssize(indexed), targets);
}

}  // namespace

OperatorTable IndexingOperators() {
  return {
      {"Gather", LowerGather},
      {"GatherElements", LowerGatherElements},
      {"GatherND", LowerGatherNd},
      {"OneHot", LowerOneHot},
      {"ReverseSequence", LowerReverseSequence},
      {"Scatter", LowerScatterElements},
      {"ScatterElements", LowerScatterElements},
      {"ScatterND", LowerScatterNd},
      {"TensorScatter", LowerTensorScatter},
      {"Trilu", LowerTrilu},
  };
}

}  // namespace kiln::onnx
