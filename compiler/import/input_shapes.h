#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"
#include "compiler/import/model_file.h"

namespace kiln {

struct BoundShapes {
  // One for each input. Where `unbound` is an error, some have a trial extent.
  std::vector<Shape> shapes;
  // Names the inputs that need --shape, if any do.
  absl::Status unbound;
};

// The shape of each input. `requested` is ImportOptions::input_shapes, and as there an extent of -N
// is a length of up to N.
//
// An input that is not requested takes its dynamic dimensions from `defaults`, which is empty or
// has one shape per input. Without defaults a dynamic leading axis is 1, and any other is unbound.
absl::StatusOr<BoundShapes> BindInputShapes(const std::vector<ModelInput>& inputs,
                                            const std::map<std::string, Shape>& requested,
                                            const std::vector<Shape>& defaults = {});

// Adds all the inputs to the graph. `names` is empty, or has for each input what the model calls
// its axes. Bounded axes of different inputs that have one name and one bound have one length.
std::vector<NodeId> AddGraphInputs(GraphBuilder& b, const std::vector<ModelInput>& inputs,
                                   const std::vector<Shape>& shapes,
                                   const std::vector<std::vector<std::string>>& names = {});

}  // namespace kiln
