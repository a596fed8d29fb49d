#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/graph.h"

// The meaning of the primitives, computed plainly on the CPU.
namespace kiln {

// The value of a node that is not a source. Tensors are typed as in op::Constant, and only the
// bytes of `operands` count: `graph` has their shapes.
Tensor EvaluateNode(const Graph& graph, const Node& node, std::span<const Tensor* const> operands);
// The same from operands that are in no graph.
Tensor EvaluateNode(const Node& node, Arguments arguments);

// The value of an op::Constant or an op::Dequantize. One that IsReadOnDemand is read anew by
// each call.
std::shared_ptr<const Tensor> EvaluateConstant(const Graph& graph, const Node& node);

class Interpreter {
 public:
  using Observer = std::function<void(const Node&, Tensor&)>;

  // The graph must outlive the interpreter.
  explicit Interpreter(const Graph& graph);

  // Takes and returns tensors with the ports' types and their true shapes, and carries states over
  // to the next call. OutOfRange if a check fails. `observer`, if set, sees every node's value, and
  // may change its elements. It sees large weights where they are used, in parts. It sees the nodes
  // in a loop once for each pass, and not the loop's own primitives.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          const Observer& observer = {});

 private:
  using Values = std::vector<std::shared_ptr<const Tensor>>;

  absl::StatusOr<std::vector<Tensor>> RunAtBounds(std::span<const Tensor> inputs,
                                                  const Observer& observer);
  absl::Status BindInputs(std::span<const Tensor> inputs, Values& values) const;
  void EvaluateNodes(Values& values, const Observer& observer) const;

  const Graph& graph_;
  // For each node, the index of the node after which its value can be freed.
  std::vector<int> last_use_;
  Values states_;
};

}  // namespace kiln
