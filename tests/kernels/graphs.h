#pragma once

#include <string>
#include <vector>

#include "compiler/graph/builder.h"

namespace kiln {

struct NamedGraph {
  std::string name;
  // Adds the inputs, and returns the output.
  NodeId (*build)(GraphBuilder&);
};

// Between them they reach every family of kernels, and every scalar operation on floats.
std::vector<NamedGraph> FixedGraphs();

}  // namespace kiln
