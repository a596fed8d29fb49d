#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/plan/tensor.h"

// What callers and importers say to each other about a model's file.
namespace kiln {

struct ModelInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;
};

// An open file that holds some of a model's data.
struct SiblingFile {
  uint64_t size = 0;
  std::function<absl::StatusOr<std::string>(uint64_t offset, uint64_t length)> read;
};

// Opens a file that a model names. The name is the model's own text, so the reader has to refuse
// one that leads out of the model's folder.
using SiblingReader = std::function<absl::StatusOr<SiblingFile>(const std::string& location)>;

}  // namespace kiln
