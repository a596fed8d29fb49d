#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/tensor.h"

// What callers and importers say to each other about a model's file.
namespace kiln {

struct ModelInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;
};

// Returns the contents of a file named relative to the model's folder, which it never leaves.
using SiblingReader = std::function<absl::StatusOr<std::string>(const std::string& relative_path)>;

}  // namespace kiln
