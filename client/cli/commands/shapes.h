#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"

// From --shape flags to the shapes that a request binds.
namespace kiln {

struct ShapeFlag {
  // A name or a position. Empty: the input at the flag's own position.
  std::string input;
  Shape shape;
};

// "[INPUT=]1,3,224,224", or with 'x' between the extents. "..512" is UpTo(512).
absl::StatusOr<ShapeFlag> ParseShapeFlag(const std::string& text);

// The shape of each input once the flags are applied. Dimensions that they leave dynamic stay -1.
absl::StatusOr<std::vector<Shape>> ApplyShapeFlags(std::span<const DeclaredInput> inputs,
                                                   std::span<const std::string> flags);

// PlanOptions::input_shapes. It is the same however the shapes were given, so that `run` gets the
// plan that `tune` improved. A dynamic batch that `shapes` leaves open is 1, and a batch of 1 alone
// is left out, as it is by an app that gives no shapes.
std::map<std::string, Shape> RequestedShapes(std::span<const DeclaredInput> inputs,
                                             std::vector<Shape> shapes);

// The shape of a plan's tensor as a file must have it, with -1 where any length will do.
Shape WithOpenAxes(const IoDefinition& io);
// The shapes of a plan's inputs as a request gives them.
std::vector<Shape> WithPlansBounds(std::span<const IoDefinition> inputs);

}  // namespace kiln
