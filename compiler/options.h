#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan_format/plan/inference_options.h"

namespace kiln {

// Which graph to read out of a model file.
struct ImportOptions {
  // Shapes for the model's inputs, by name or by position as a decimal number. They bind dynamic
  // dimensions and must agree with fixed ones.
  std::map<std::string, Shape> input_shapes;
  // Tensors to return in place of the model's outputs. Nodes that they do not need are ignored,
  // supported or not.
  std::vector<std::string> outputs;
  // Empty means the first entry point.
  std::string signature;
};

struct CompileOptions {
  ImportOptions import;
  InferenceOptions inference;
};

// Where a model is cut into kernels.
enum class CutPolicy : uint8_t {
  // Consecutive layers run as one kernel where that is faster. Only these cuts can be tuned.
  kLeastTime,
  kLeastMemory,
  // After every layer.
  kEverywhere,
};

}  // namespace kiln
