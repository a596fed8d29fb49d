#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

// Between the tensors that a caller has, in their true shapes, and those of a graph's ports.
namespace kiln {

// Pads the inputs to their bounds, and adds their lengths. The padding is huge, so that a graph
// that lets it into a result is found out.
absl::StatusOr<std::vector<Tensor>> PadInputs(const Graph& graph, std::span<const Tensor> inputs);

// Cuts the outputs to their lengths, and drops those. `inputs` come from PadInputs.
void CropOutputs(const Graph& graph, std::span<const Tensor> inputs, std::vector<Tensor>& outputs);

}  // namespace kiln
