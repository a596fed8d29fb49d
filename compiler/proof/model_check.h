#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/io_formats.h"
#include "plan_format/plan/plan.h"

// Self-checks of a whole model. The graph is as it was imported, with its formats applied, so that
// a check shares no pass with the plans that it judges.
namespace kiln {

// Whether such a check is the way to prove the graph's plans of that precision. It is not if the
// graph is too dear to interpret or accepts no inputs that can be found, or if halves would rightly
// change what it chooses among the near ties that noise gives.
bool SuitsModelCheck(const Graph& graph, const PortForms& forms, Precision precision);

// It interprets the graph several times.
absl::StatusOr<std::string> BuildModelCheck(const Graph& graph, const PortForms& forms);

// Judges the interpreter as the check would a device. DataLoss means that their outputs differ.
absl::Status JudgeInterpreter(const Graph& graph, const PortForms& forms, std::string_view check);

}  // namespace kiln
