#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"
#include "compiler/proof/sensitivity.h"

namespace kiln {

// Computes chosen elements of a simplified graph's nodes, as the interpreter would, from only the
// elements that they depend on. A position is a row-major index into a node's shape.
class ElementSampler {
 public:
  // Floats, ints and bools all fit doubles exactly.
  using Values = std::vector<double>;
  using Positions = std::vector<int64_t>;
  using Source = std::function<double(int64_t position)>;

  // The graph must outlive it. `sources` stand in for their nodes, and every input or state that is
  // reached must have one.
  ElementSampler(const Graph& graph, std::map<NodeId, Source> sources,
                 std::optional<RoundingNoise> noise)
      : graph_(graph), sources_(std::move(sources)), noise_(noise) {}

  absl::StatusOr<Values> Sample(NodeId id, Positions positions);

  // How many elements it has computed or read.
  int64_t work() const { return work_; }

 private:
  // Positions, and the nodes of one shape that have been computed at them.
  struct Batch {
    Positions positions;
    std::map<NodeId, Values> known;
  };
  // Where in an operand term `term` of the element at `position` lies; -1 if it takes no part.
  using Locate = absl::FunctionRef<int64_t(int64_t position, int64_t term)>;

  const Values& At(NodeId id, Batch& batch);
  // With `fill` where the position is -1.
  Values AtOr(NodeId id, const Positions& positions, double fill);
  // The same with zeros, for positions of which many are equal.
  Values AtRepeated(NodeId id, const Positions& positions);
  Values Compute(NodeId id, Batch& batch);
  Values ComputeMap(const Node& node, Batch& batch);
  Values ReadWeights(const Node& node, const Positions& positions);
  Values ComputeConcat(const Node& node, const Positions& positions);
  Values ComputeGather(const Node& node, const Positions& positions);
  Values ComputeSearch(const Node& node, const Positions& positions);
  Values ComputeSuppress(const Node& node, const Positions& positions);
  // For nodes that combine many terms. Each element is computed once.
  Values Recall(NodeId id, const Positions& positions);
  Values Combine(const Node& node, const Positions& positions);
  Values SumProducts(const Node& node, const Positions& positions, Locate left, Locate right);
  Values Fold(const Node& node, ScalarOp op, const Positions& positions, Locate term);
  // The result of a node that a builder has folded.
  Values Folded(const GraphBuilder& builder, NodeId id, size_t count);

  const Graph& graph_;
  const std::map<NodeId, Source> sources_;
  const std::optional<RoundingNoise> noise_;
  std::map<NodeId, std::unordered_map<int64_t, double>> combined_;
  int64_t work_ = 0;
  absl::Status status_;
};

// The coordinates of a row-major position, and the reverse.
Ints CoordinatesOf(int64_t position, const Shape& shape);
int64_t PositionOf(const Ints& coordinates, const Shape& shape);

}  // namespace kiln
