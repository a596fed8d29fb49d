#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"

namespace kiln {

// The static shape of each input. `requested` is ImportOptions::input_shapes.
//
// An input that is not requested takes its dynamic dimensions from `defaults`, which is empty or
// has one shape per input. Without defaults a dynamic leading axis is 1, and any other is an error
// that asks for --shape.
absl::StatusOr<std::vector<Shape>> BindInputShapes(const std::vector<ModelInput>& inputs,
                                                   const std::map<std::string, Shape>& requested,
                                                   const std::vector<Shape>& defaults = {});

}  // namespace kiln
