#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/io_formats.h"

// Self-checks of a whole model. The graph is as it was imported, with its formats applied, so that
// a check shares no pass with the plans that it judges.
namespace kiln {

// It interprets the graph several times: see IsCheapToInterpret.
absl::StatusOr<std::string> BuildModelCheck(const Graph& graph, const PortForms& forms);

// Judges the interpreter as the check would a device. DataLoss means that their outputs differ.
absl::Status JudgeInterpreter(const Graph& graph, const PortForms& forms, std::string_view check);

}  // namespace kiln
