#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/import/onnx/call.h"

// The operators that hold graphs. Those are lowered in place.
namespace kiln::onnx {

// Lowers the graphs of one node, which see the names around it. Errors go to the builder.
class Subgraphs {
 public:
  virtual ~Subgraphs() = default;

  // Takes a value for each of the graph's inputs, and gives one for each output even after an
  // error.
  virtual std::vector<Value> Lower(const GraphProto& graph, const std::vector<Value>& inputs) = 0;
};

// Returns the outputs.
using ControlLowering = std::vector<Value> (*)(GraphBuilder& b, Call& call, Subgraphs& subgraphs);

const std::map<std::string, ControlLowering>& ControlOperators();

}  // namespace kiln::onnx
