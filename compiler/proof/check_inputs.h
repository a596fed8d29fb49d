#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/io_formats.h"
#include "plan_format/plan/plan.h"

namespace kiln {

// The graph's inputs as a caller passes them.
std::vector<IoDefinition> DefineInputs(const Graph& graph, const PortForms& forms);

// A caller's inputs as the graph takes them.
absl::StatusOr<std::vector<Tensor>> ToGraphInputs(const Graph& graph, const PortForms& forms,
                                                  std::span<const Tensor> inputs);

// A caller's inputs for a self-check. They are SeededInputs, except that integers span as much of
// their IntegerRanges as the graph accepts. If it accepts none, the error is that of its run.
absl::StatusOr<std::vector<Tensor>> ChooseCheckInputs(const Graph& graph, const PortForms& forms);

}  // namespace kiln
