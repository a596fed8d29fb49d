#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

// A case of an ONNX test suite is a folder with model.onnx and test_data_set_N/{input,output}_M.pb.
namespace kiln::conformance {

// The cases directly inside `suite`, sorted.
absl::StatusOr<std::vector<std::filesystem::path>> ListCases(const std::filesystem::path& suite);

// A case's model with one of its data sets.
struct Trial {
  Graph graph;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

// Which axes of a case's inputs get a bound above their extent, if that is more than 1.
struct Bounds {
  // Counted from the last. Unset for all.
  std::optional<int> axis;
  bool is_of_first_input = false;
};

// The suites pass shapes, axes and the like as inputs, which real models have as constants. As few
// inputs as will let the model be imported become initializers; the others stay inputs. A case
// that has no axis to bound is Unimplemented.
absl::StatusOr<std::vector<Trial>> ImportCase(const std::filesystem::path& folder,
                                              const std::optional<Bounds>& bounds = {});

}  // namespace kiln::conformance
