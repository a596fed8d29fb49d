#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "compiler/graph/builder.h"
#include "tests/random_graphs/random.h"

namespace kiln {

// A node, and what keeps a graph well conditioned so that one tolerance suits all graphs.
struct Value {
  NodeId id;
  // Every device gives the same bits at either precision. Only such values may reach an operation
  // that jumps, as floor and less do. Always true for ints and bools.
  bool exact = true;
  // Roughly the largest magnitude of a float.
  double size = 2;

  // The same elements in another arrangement.
  Value MovedTo(NodeId node) const { return {node, exact, size}; }
};

// A random graph in the making: a builder, and the values that later steps may read.
class Draft {
 public:
  explicit Draft(uint64_t seed) : random(seed) {}

  // Mostly odd and small, now and then long.
  int64_t Extent();
  int64_t Channels();
  Shape RandomShape(int rank);
  // At least one, unless the rank is 0.
  Ints SomeAxes(int rank);

  // An earlier value, most often a recent one, or else a new input.
  Value Any(int least_rank = 0);
  Value Pick(ValueType type, int least_rank = 0);
  Value PickExact();
  // Floats [batch, spatial..., channels].
  Value Image(int spatial_axes);
  // An earlier value, one cut to fit, a constant or an input. It is exact if `exact` is set.
  Value Shaped(ValueType type, const Shape& shape, bool exact = false);
  // As Shaped, in a shape that broadcasts to x's.
  Value Beside(const Value& x, ValueType type, bool exact = false);

  Value Input(ValueType type, const Shape& shape);
  Value Constant(ValueType type, const Shape& shape);
  // Constants for sums of `terms` products, scaled so that the sums are as large as the values.
  NodeId Weights(const Shape& shape, int64_t terms);
  NodeId PerChannel(NodeId x);

  // Offers a step's result to later steps, after cutting it down if it is too long or too large.
  void Keep(Value value);
  // For an inexact float.
  void Keep(NodeId id, double size) { Keep({id, false, size}); }

  // The outputs are the values that nothing read, and some that were read.
  absl::StatusOr<Graph> Finish() &&;

  GraphBuilder b;
  Random random;

 private:
  struct Entry {
    Value value;
    bool is_read = false;
    bool is_output = false;
  };

  // Null if no value is suitable.
  const Value* Find(const std::function<bool(const Value&)>& suits);
  NodeId Fit(NodeId x, const Shape& shape);
  void AddOutput(NodeId x);

  std::vector<Entry> entries_;
  int ports_ = 0;
};

}  // namespace kiln
