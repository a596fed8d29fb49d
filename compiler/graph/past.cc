#include "compiler/graph/past.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/iota.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// Returns all that the cache then holds, as floats. `axis` is not the last.
NodeId StoreRows(GraphBuilder& b, const Past& past, int64_t capacity, NodeId rows, NodeId start,
                 int axis) {
  using enum ScalarOp;
  const auto store = [&](NodeId values, const std::string& name, DataType storage) {
    if (!b.ok()) return values;
    Shape shape = b.shape(values);
    shape[axis] = capacity;
    const NodeId cache = b.State(b.type(values), shape, name, op::Cache{past.bank, storage});
    return b.UpdateCache(cache, values, start, axis);
  };
  if (past.type == CacheType::kF32) return store(rows, past.name, DataType::kFloat32);
  if (past.type == CacheType::kF16) {
    const NodeId all = store(rows, past.name, DataType::kFloat16);
    // Read back, so that the check shares the attention's launch and delays nothing.
    const NodeId places = b.Map(kAdd, {start, Iota(b, b.extent(rows, axis))});
    CheckFitsHalves(b, b.Gather(all, places, axis));
    return all;
  }
  constexpr double kLargestCode = 127;
  const NodeId largest = b.Reduce(kMax, b.Map(kAbs, {rows}), {-1});
  const NodeId scales = b.Map(kMul, {largest, b.Scalar(1 / kLargestCode)});
  const NodeId divisors = b.Map(kMax, {scales, b.Scalar(std::numeric_limits<float>::min())});
  const NodeId steps = b.Map(kToInt, {b.Map(kRound, {b.Map(kDiv, {rows, divisors})})});
  const NodeId codes = b.Map(kAdd, {steps, b.ValueOf(128)});
  const NodeId floats = b.Map(kToFloat, {store(codes, past.name, DataType::kUint8)});
  const NodeId centered = b.Map(kSub, {floats, b.Scalar(128)});
  return b.Map(kMul, {centered, store(scales, past.name + " scales", DataType::kFloat32)});
}

// Null after an error.
Past* ClaimPast(GraphBuilder& b, NodeId id, NodeId rows, int axis) {
  Past* past = b.PastOf(id);
  if (past->present || b.IsBounded(rows) || b.rank(rows) != b.rank(id) || b.rank(id) < 2) {
    b.Fail("a cache takes rows of a fixed shape, once in a run", absl::StatusCode::kUnimplemented);
  }
  past->axis = axis;
  return b.ok() ? past : nullptr;
}

}  // namespace

bool IsCache(GraphBuilder& b, NodeId id) {
  return b.PastOf(id) != nullptr || std::ranges::any_of(b.pasts(), [&](const auto& each) {
           return each.second.present == b.AtBounds(id);
         });
}

// An infinite key need not reach the logits: its weight may be 0, or a NaN that the model zeroes.
void CheckFitsHalves(GraphBuilder& b, NodeId stored) {
  const NodeId sizes = b.Map(ScalarOp::kAbs, {stored});
  // A driver that rounds towards zero stores the largest half in place of infinity.
  b.FailRunIf(b.Map(ScalarOp::kLess, {b.Scalar(kLargestHalf - 1), sizes}),
              "a value is too large for a cache of halves; use the cache f32 or int8");
}

NodeId AppendToPast(GraphBuilder& b, NodeId past, NodeId rows, int axis) {
  Past* cached = ClaimPast(b, past, rows, axis);
  if (cached == nullptr) return past;
  const Size start = b.size(past, axis);
  if (start + b.extent(rows, axis) != cached->end) {
    return b.Fail("a cache takes one row for each token", absl::StatusCode::kUnimplemented);
  }
  const NodeId all = StoreRows(b, *cached, cached->capacity, rows, b.ValueOf(start), axis);
  const NodeId present = b.WithSize(all, axis, cached->end);
  cached->present = b.AtBounds(present);
  return present;
}

NodeId WriteIntoPast(GraphBuilder& b, NodeId past, NodeId rows, NodeId start, int axis) {
  Past* cached = ClaimPast(b, past, rows, axis);
  if (cached == nullptr) return past;
  const Shape shape = b.shape(past);
  const int rank = b.rank(past);
  // A token's features lie side by side, whatever the file's order.
  const int stored_axis = std::min(axis, rank - 2);
  Ints order = AxisRange(0, rank);
  std::swap(order[axis], order[stored_axis]);
  const int64_t capacity = std::min(cached->capacity, shape[axis]);
  const NodeId all = StoreRows(b, *cached, capacity, b.Transpose(rows, order), start, stored_axis);
  const NodeId is_written =
      b.Map(ScalarOp::kLess, {Iota(b, capacity, stored_axis, rank), b.ValueOf(cached->end)});
  const NodeId written = b.Map(ScalarOp::kSelect, {is_written, all, b.Scalar(0)});
  return *(cached->present =
               b.Slice(b.Transpose(written, order), Ints(rank, 0), Ints(rank, 1), shape));
}

NodeId HideFutureTokens(GraphBuilder& b, NodeId logits) {
  const int64_t keys = b.extent(logits, -1);
  for (const auto& [id, past] : b.pasts()) {
    if (!past.present || b.rank(logits) < 3 || b.extent(id, past.axis) != keys) continue;
    const NodeId has_come = b.Map(ScalarOp::kLess, {Iota(b, keys), b.ValueOf(past.end)});
    return b.Map(ScalarOp::kSelect,
                 {has_come, logits, b.Scalar(-std::numeric_limits<double>::infinity())});
  }
  return logits;
}

}  // namespace kiln
