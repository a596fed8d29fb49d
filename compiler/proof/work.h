#pragma once

#include "compiler/graph/graph.h"

// What it costs to interpret a graph, from its shapes alone, so that every host decides alike.
namespace kiln {

// In multiply-adds, of which a core does a few billion a second.
double InterpreterWork(const Graph& graph);

// Whether the runs of a whole check take seconds and not minutes, and fit a worker's memory.
bool IsCheapToInterpret(const Graph& graph);

}  // namespace kiln
