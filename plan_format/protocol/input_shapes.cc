#include "plan_format/protocol/input_shapes.h"

#include <algorithm>
#include <bit>

#include "plan_format/support/names.h"

namespace kiln {
namespace {

bool Holds(int64_t offered, int64_t asked) {
  return asked == offered || (IsBound(offered) && asked >= 1 && -asked >= offered);
}

// Only then does a tensor of a bounded plan look like that of a fixed one.
bool KeepTheirShapes(const std::map<std::string, IoFormat>& formats) {
  return std::ranges::all_of(formats, [](const auto& named) {
    return named.second.is_dense_on_cpu() && !named.second.channels_first;
  });
}

}  // namespace

bool HasBound(const Shape& shape) { return std::ranges::any_of(shape, IsBound); }

std::optional<size_t> FindInput(std::span<const DeclaredInput> inputs, const std::string& key) {
  return FindByNameOrPosition(inputs, key);
}

PlanOptions WithShapesThatServe(PlanOptions options, std::span<const DeclaredInput> inputs,
                                const std::map<std::string, Shape>& offered) {
  const auto is_served = [&](const auto& asked) {
    const std::optional<size_t> index = FindInput(inputs, asked.first);
    if (!index) return false;
    const auto own = std::ranges::find(
        offered, index, [&](const auto& each) { return FindInput(inputs, each.first); });
    Shape shape = own == offered.end() ? inputs[*index].shape : own->second;
    if (!shape.empty() && shape[0] == -1) shape[0] = 1;
    return std::ranges::equal(shape, asked.second, Holds);
  };
  const bool takes_alike = KeepTheirShapes(options.inference.input_formats) &&
                           KeepTheirShapes(options.inference.output_formats) &&
                           std::ranges::all_of(options.input_shapes, is_served);
  if (!offered.empty() && (options.input_shapes.empty() || takes_alike)) {
    options.input_shapes = offered;
  }
  return options;
}

std::map<std::string, Shape> BucketShapes(const PlanOptions& options,
                                          std::span<const DeclaredInput> inputs) {
  constexpr uint64_t kLeastBound = 16;
  std::map<std::string, Shape> shapes;
  for (auto [key, shape] : options.input_shapes) {
    const std::optional<size_t> index = FindInput(inputs, key);
    if (!index || inputs[*index].shape.size() != shape.size()) return {};
    const DeclaredInput& input = inputs[*index];
    for (size_t axis = shape.size() > 1 ? 1 : 0; axis < shape.size(); ++axis) {
      if (input.shape[axis] != -1 || shape[axis] < 1 || shape[axis] > INT32_MAX) continue;
      shape[axis] =
          -static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(shape[axis], kLeastBound)));
    }
    shapes[FindInput(inputs, input.name) == index ? input.name : key] = std::move(shape);
  }
  return shapes;
}

}  // namespace kiln
