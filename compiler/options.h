#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan_format/inference_options.h"

namespace kiln {

// Which graph to read out of a model file.
struct ImportOptions {
  // Shapes for the model's inputs, by name or by position as a decimal number. They bind dynamic
  // dimensions and must agree with fixed ones.
  std::map<std::string, Shape> input_shapes;
  // Tensors to return in place of the model's outputs. Nodes that they do not need are ignored,
  // supported or not.
  std::vector<std::string> outputs;
};

struct CompileOptions {
  ImportOptions import;
  InferenceOptions inference;
};

// The config that measured best for each tuning key, on one device class. Unknown keys, and configs
// that are not legal for their kernel, are ignored.
using TuningRecords = std::map<std::string, std::string>;

}  // namespace kiln
