#include "compiler/import/input_shapes.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/limits.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// "[?, 224, 224, 3]"
std::string DeclaredShape(const ModelInput& input) {
  const auto extent = [](std::string* out, int64_t value) {
    out->append(value < 0 ? "?" : std::to_string(value));
  };
  return absl::StrCat("[", absl::StrJoin(input.shape, ", ", extent), "]");
}

absl::StatusOr<size_t> FindInput(const std::vector<ModelInput>& inputs, const std::string& key) {
  if (const std::optional<size_t> index = FindByNameOrPosition(inputs, key)) return *index;
  const auto name = [](std::string* out, const ModelInput& input) {
    absl::StrAppend(out, "'", input.name, "'");
  };
  return absl::InvalidArgumentError(absl::StrCat(
      "a shape is given for input '", key, "', but the model has ",
      inputs.empty() ? "no inputs" : absl::StrCat("only ", absl::StrJoin(inputs, ", ", name))));
}

absl::Status CheckFits(const ModelInput& input, const Shape& shape) {
  const auto fits = [](int64_t declared, int64_t given) {
    return declared < 0 ? given != -1 : given == declared;
  };
  if (std::ranges::equal(input.shape, shape, fits)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("input '", input.name, "' has shape ",
                                                 ToString(shape), ", but the model expects ",
                                                 DeclaredShape(input)));
}

bool NeedsShape(const ModelInput& input) {
  return !input.shape.empty() && std::any_of(input.shape.begin() + 1, input.shape.end(),
                                             [](int64_t extent) { return extent == -1; });
}

Shape WithDefaultExtents(Shape shape) {
  // Most models of text and of images take this.
  constexpr int64_t kTrialExtent = 64;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) shape[axis] = axis == 0 ? 1 : kTrialExtent;
  }
  return shape;
}

absl::Status AskForShapes(const std::vector<const ModelInput*>& inputs) {
  constexpr size_t kMostShown = 8;
  if (inputs.empty()) return absl::OkStatus();
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(inputs.size(), kMostShown); ++i) {
    parts.push_back(absl::StrCat("input '", inputs[i]->name, "' has the dynamic shape ",
                                 DeclaredShape(*inputs[i])));
  }
  if (inputs.size() > kMostShown) {
    parts.push_back(absl::StrCat("and so have ", inputs.size() - kMostShown, " more"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      absl::StrJoin(parts, ", "), "; pass --shape to bind ", inputs.size() == 1 ? "it" : "them"));
}

}  // namespace

absl::StatusOr<BoundShapes> BindInputShapes(const std::vector<ModelInput>& inputs,
                                            const std::map<std::string, Shape>& requested,
                                            const std::vector<Shape>& defaults) {
  std::vector<std::optional<Shape>> given(inputs.size());
  for (const auto& [key, shape] : requested) {
    KILN_ASSIGN_OR_RETURN(const size_t index, FindInput(inputs, key));
    if (given[index].value_or(shape) != shape) {
      return absl::InvalidArgumentError(
          absl::StrCat("input '", inputs[index].name, "' is given two different shapes"));
    }
    given[index] = shape;
  }

  std::vector<Shape> shapes;
  std::vector<const ModelInput*> unbound;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Shape>& shape = given[i];
    if (!shape && !defaults.empty()) shape = defaults[i];
    if (!shape && NeedsShape(inputs[i])) unbound.push_back(&inputs[i]);
    if (!shape) shape = WithDefaultExtents(inputs[i].shape);
    KILN_RETURN_IF_ERROR(CheckFits(inputs[i], *shape));
    shapes.push_back(*shape);
  }
  return BoundShapes{std::move(shapes), AskForShapes(unbound)};
}

std::vector<NodeId> AddGraphInputs(GraphBuilder& b, const std::vector<ModelInput>& inputs,
                                   const std::vector<Shape>& shapes,
                                   const std::vector<std::vector<std::string>>& names) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape bounds = shapes[i];
    for (int64_t& extent : bounds) extent = std::abs(std::max(extent, -kMaxWeights));
    b.SetOrigin(absl::StrCat("input '", inputs[i].name, "'"));
    b.Input(inputs[i].name, inputs[i].type, std::move(bounds));
  }
  std::map<std::pair<std::string, int64_t>, Size> named;
  std::vector<NodeId> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Sizes sizes = ToSizes(shapes[i]);
    for (size_t axis = 0; axis < sizes.size() && b.ok(); ++axis) {
      const int64_t bound = -shapes[i][axis];
      if (bound <= 0) continue;
      // Some exporters give all dynamic axes one name.
      const bool has_name = !names.empty() && axis < names[i].size() && !names[i][axis].empty() &&
                            std::ranges::count(names[i], names[i][axis]) == 1;
      const std::string name =
          has_name ? names[i][axis] : absl::StrCat(inputs[i].name, "[", axis, "]");
      const auto [dimension, is_new] = named.try_emplace({name, bound});
      if (is_new) dimension->second = b.AddDimension(name, bound);
      sizes[axis] = dimension->second;
    }
    values.push_back(b.BoundInput(i, sizes));
  }
  return values;
}

}  // namespace kiln
