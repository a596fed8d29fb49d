// Operators that pick or place elements by index.
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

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
  const NodeId rows = Iota(b, b.extent(x, -2), 0, 2);
  const NodeId diagonals = Sub(b, Iota(b, b.extent(x, -1)), rows);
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

// For each of `rows`, the rows of `updates` whose targets name it, combined.
NodeId CombineUpdates(GraphBuilder& b, ScalarOp op, NodeId targets, NodeId updates, int64_t rows) {
  const NodeId own = Iota(b, rows, 0, 3);
  const NodeId hits = Equal(b, Unsqueeze(b, targets, {1}), own);
  const NodeId terms = Select(b, hits, updates, Identity(op, b.type(updates)));
  return Squeeze(b, b.Reduce(op, terms, {1}), {1});
}

// Writes row i of `updates` to row targets[i] of the matrix `data`, or combines the two. There is
// no primitive that scatters, so each row looks for its updates.
NodeId ScatterRows(GraphBuilder& b, Call& call, NodeId data, NodeId targets, NodeId updates) {
  const auto op = call.Choice<std::optional<ScalarOp>>(
      "reduction",
      {{"none", {}}, {"add", kAdd}, {"mul", kMul}, {"max", kMax}, {"min", kMin}, {"mean", kAdd}});
  const int64_t rows = b.extent(data, 0);
  targets = b.Reshape(targets, {ElementCount(b.shape(targets))});
  updates = b.Reshape(updates, {b.extent(targets, 0), b.extent(data, 1)});
  if (!b.ok() || ElementCount(b.shape(updates)) == 0) return data;
  if (op) {
    NodeId result = Binary(b, *op, data, CombineUpdates(b, *op, targets, updates, rows));
    if (call.String("reduction") == "mean") {
      const NodeId one = b.Scalar(1, b.type(data));
      const NodeId count = Add(b, CombineUpdates(b, kAdd, targets, one, rows), one);
      result = IsReal(b.type(data)) ? Div(b, result, count) : FloorDiv(b, result, count);
    }
    return Cast(b, result, call.type(0));
  }
  const NodeId writers = LastWriters(b, targets, rows);
  const NodeId is_kept = Unsqueeze(b, Less(b, writers, 0), {1});
  return Select(b, is_kept, data, b.Gather(updates, writers, 0));
}

// Each element holds its own flat index, so a gather from it says where a scatter writes.
NodeId FlatIndices(GraphBuilder& b, const Shape& shape) {
  return b.Reshape(Iota(b, ElementCount(shape)), shape);
}

NodeId LowerScatterElements(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const Shape shape = b.shape(data);
  const NodeId indices = call.Input(1);
  const NodeId targets =
      GatherElements(b, FlatIndices(b, shape), indices, call.Int("axis", 0), kIndices);
  const NodeId column = Flatten(b, data, b.rank(data));
  return b.Reshape(ScatterRows(b, call, column, targets, call.Input(2)), shape);
}

NodeId LowerScatterNd(GraphBuilder& b, Call& call) {
  const NodeId data = call.Input(0);
  const Shape shape = b.shape(data);
  const NodeId indices = call.Input(1);
  const int64_t coordinates = b.extent(indices, -1);
  const NodeId rows = Flatten(b, data, coordinates);
  if (!b.ok()) return data;
  const Shape indexed(shape.begin(), shape.begin() + coordinates);
  const NodeId targets = GatherNd(b, FlatIndices(b, indexed), indices, kIndices);
  return b.Reshape(ScatterRows(b, call, rows, targets, call.Input(2)), shape);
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
