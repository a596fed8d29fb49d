#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/tensor.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/shared_bytes.h"

// What callers and importers say to each other about a model's file.
namespace kiln {

struct ModelInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;
};

// Each is compiled like a model of its own, so any after this many are known only by name.
inline constexpr size_t kMostSignatures = 64;

// A function of the model that an app may run.
struct ModelSignature {
  // Only the first of a model may have none.
  std::string name;
  // Without those of a dtype that Kiln lacks.
  std::vector<ModelInput> inputs, outputs;
  // What the signature calls each of the graph's inputs and outputs. One may be empty.
  std::vector<std::string> input_aliases, output_aliases;
};

// Opens a file that a model names. The name is the model's own text, so the reader has to refuse
// one that leads out of the model's folder.
using SiblingReader = std::function<absl::StatusOr<SharedBytes>(const std::string& location)>;

}  // namespace kiln
