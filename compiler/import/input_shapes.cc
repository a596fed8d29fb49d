#include "compiler/import/input_shapes.h"

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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
  const auto named = std::ranges::find(inputs, key, &ModelInput::name);
  if (named != inputs.end()) return named - inputs.begin();
  if (size_t position = 0; absl::SimpleAtoi(key, &position) && position < inputs.size()) {
    return position;
  }
  const auto name = [](std::string* out, const ModelInput& input) {
    absl::StrAppend(out, "'", input.name, "'");
  };
  return absl::InvalidArgumentError(absl::StrCat(
      "a shape is given for input '", key, "', but the model has ",
      inputs.empty() ? "no inputs" : absl::StrCat("only ", absl::StrJoin(inputs, ", ", name))));
}

absl::Status CheckFits(const ModelInput& input, const Shape& shape) {
  const auto fits = [](int64_t declared, int64_t given) {
    return declared < 0 ? given >= 0 : given == declared;
  };
  if (std::ranges::equal(input.shape, shape, fits)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("input '", input.name, "' has shape ",
                                                 ToString(shape), ", but the model expects ",
                                                 DeclaredShape(input)));
}

absl::StatusOr<Shape> WithBatchOfOne(const ModelInput& input) {
  Shape shape = input.shape;
  if (!shape.empty() && shape[0] < 0) shape[0] = 1;
  if (std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; })) return shape;
  return absl::InvalidArgumentError(absl::StrCat("input '", input.name, "' has the dynamic shape ",
                                                 DeclaredShape(input),
                                                 "; pass --shape to bind it"));
}

}  // namespace

absl::StatusOr<std::vector<Shape>> BindInputShapes(const std::vector<ModelInput>& inputs,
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
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Shape>& shape = given[i];
    if (!shape && !defaults.empty()) shape = defaults[i];
    if (!shape) {
      KILN_ASSIGN_OR_RETURN(shape, WithBatchOfOne(inputs[i]));
    }
    KILN_RETURN_IF_ERROR(CheckFits(inputs[i], *shape));
    shapes.push_back(*shape);
  }
  return shapes;
}

}  // namespace kiln
