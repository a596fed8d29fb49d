#include "client/cli/commands/shapes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/import/input_shapes.h"
#include "plan_format/protocol/input_shapes.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

bool IsDynamic(const Shape& shape) { return std::ranges::count(shape, -1) > 0; }

// A name is looked up before a position, and may itself be a number, so names are the safer key.
std::string KeyOf(std::span<const DeclaredInput> inputs, size_t index) {
  const bool has_own_name = index < inputs.size() && std::ranges::count(inputs, inputs[index].name,
                                                                        &DeclaredInput::name) == 1;
  return has_own_name ? inputs[index].name : std::to_string(index);
}

std::map<std::string, Shape> AtTheirBounds(std::map<std::string, Shape> shapes) {
  for (auto& [key, shape] : shapes) {
    for (int64_t& extent : shape) extent = std::abs(extent);
  }
  return shapes;
}

}  // namespace

absl::StatusOr<ShapeFlag> ParseShapeFlag(const std::string& text) {
  ShapeFlag flag;
  std::string extents = text;
  if (const size_t equals = text.rfind('='); equals != std::string::npos) {
    flag.input = text.substr(0, equals);
    extents = text.substr(equals + 1);
  }
  for (absl::string_view number : absl::StrSplit(extents, absl::ByAnyChar(",x"))) {
    const bool is_bound = absl::ConsumePrefix(&number, "..");
    int64_t extent = 0;
    if (!absl::SimpleAtoi(number, &extent) || extent < (is_bound ? 1 : 0)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", text, "' is not a shape such as 1,3,224,224, NAME=1,128 or NAME=1,..512"));
    }
    flag.shape.push_back(is_bound ? UpTo(extent) : extent);
  }
  return flag;
}

absl::StatusOr<std::vector<Shape>> ApplyShapeFlags(std::span<const DeclaredInput> inputs,
                                                   std::span<const std::string> flags) {
  std::map<std::string, Shape> requested;
  for (size_t i = 0; i < flags.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(const ShapeFlag flag, ParseShapeFlag(flags[i]));
    const std::string key = flag.input.empty() ? KeyOf(inputs, i) : flag.input;
    if (!requested.emplace(key, flag.shape).second) {
      return absl::InvalidArgumentError(absl::StrCat("--shape names input '", key, "' twice"));
    }
  }
  // BindInputShapes leaves nothing open, so an extent that no tensor has stands in for -1.
  constexpr int64_t kOpen = INT64_MAX;
  std::vector<ModelInput> declared;
  std::vector<Shape> defaults;
  for (const auto& [name, type, shape] : inputs) {
    declared.push_back({name, type, shape});
    std::ranges::replace(defaults.emplace_back(shape), -1, kOpen);
  }
  KILN_ASSIGN_OR_RETURN(BoundShapes bound,
                        BindInputShapes(declared, AtTheirBounds(requested), defaults));
  for (Shape& shape : bound.shapes) std::ranges::replace(shape, kOpen, -1);
  for (const auto& [key, shape] : requested) {
    const size_t index = FindInput(inputs, key).value_or(0);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (IsBound(shape[axis]) && inputs[index].shape[axis] >= 0) {
        return absl::InvalidArgumentError(absl::StrCat(
            "axis ", axis, " of input '", inputs[index].name, "' is fixed, so it takes no bound"));
      }
    }
    bound.shapes[index] = shape;
  }
  return bound.shapes;
}

std::map<std::string, Shape> RequestedShapes(std::span<const DeclaredInput> inputs,
                                             std::vector<Shape> shapes) {
  std::map<std::string, Shape> requested;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsDynamic(inputs[i].shape)) continue;
    if (shapes[i][0] == -1) shapes[i][0] = 1;
    Shape unbound = inputs[i].shape;
    if (unbound[0] < 0) unbound[0] = 1;
    if (!IsDynamic(shapes[i]) && shapes[i] != unbound)
      requested[KeyOf(inputs, i)] = std::move(shapes[i]);
  }
  return requested;
}

Shape WithOpenAxes(const IoDefinition& io) {
  Shape shape = io.laid_out_shape();
  if (io.layout != Layout::kBhwc) return shape;
  for (const BoundedAxis& bounded : io.bounded_axes) shape[bounded.axis] = -1;
  return shape;
}

std::vector<Shape> WithPlansBounds(std::span<const IoDefinition> inputs) {
  std::vector<Shape> shapes;
  for (const IoDefinition& input : inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    for (const BoundedAxis& bounded : input.bounded_axes) {
      shape[bounded.axis] = UpTo(shape[bounded.axis]);
    }
  }
  return shapes;
}

}  // namespace kiln
