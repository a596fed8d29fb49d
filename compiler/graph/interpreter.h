#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

// The meaning of the primitives, computed plainly on the CPU.
namespace kiln {

// The value of a node that is not a source. Tensors are typed as in op::Constant.
Tensor EvaluateNode(const Node& node, std::span<const Tensor* const> operands);

class Interpreter {
 public:
  using Observer = std::function<void(const Node&, const Tensor&)>;

  // The graph must outlive the interpreter.
  explicit Interpreter(const Graph& graph);

  // Takes and returns tensors with the ports' types, and carries states over to the next call.
  // `observer`, if set, sees every node's value.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          const Observer& observer = {});

 private:
  const Graph& graph_;
  std::vector<Tensor> states_;
};

}  // namespace kiln
