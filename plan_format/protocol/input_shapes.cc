#include "plan_format/protocol/input_shapes.h"

#include <algorithm>

#include "absl/strings/numbers.h"

namespace kiln {
namespace {

bool Holds(int64_t published, int64_t asked) {
  return asked == published || (IsBound(published) && asked >= 1 && -asked >= published);
}

// Only then does a tensor of a bounded plan look like that of a fixed one.
bool AreDenseOnCpu(const std::map<std::string, IoFormat>& formats) {
  return std::ranges::all_of(formats, [](const auto& named) {
    const IoFormat& format = named.second;
    return format.object == ObjectType::kCpuMemory && format.layout == Layout::kBhwc &&
           !format.channels_first;
  });
}

}  // namespace

bool HasBound(const Shape& shape) { return std::ranges::any_of(shape, IsBound); }

std::optional<size_t> FindInput(std::span<const DeclaredInput> inputs, const std::string& key) {
  const auto named = std::ranges::find(inputs, key, &DeclaredInput::name);
  if (named != inputs.end()) return named - inputs.begin();
  size_t position = 0;
  if (absl::SimpleAtoi(key, &position) && position < inputs.size()) return position;
  return std::nullopt;
}

PlanOptions WithPublishedShapes(PlanOptions options, std::span<const DeclaredInput> inputs,
                                const std::map<std::string, Shape>& published) {
  const auto is_served = [&](const auto& asked) {
    const std::optional<size_t> index = FindInput(inputs, asked.first);
    if (!index) return false;
    const auto own = std::ranges::find(
        published, index, [&](const auto& each) { return FindInput(inputs, each.first); });
    Shape shape = own == published.end() ? inputs[*index].shape : own->second;
    if (!shape.empty() && shape[0] == -1) shape[0] = 1;
    return std::ranges::equal(shape, asked.second, Holds);
  };
  const bool takes_alike = AreDenseOnCpu(options.inference.input_formats) &&
                           AreDenseOnCpu(options.inference.output_formats) &&
                           std::ranges::all_of(options.input_shapes, is_served);
  if (!published.empty() && (options.input_shapes.empty() || takes_alike)) {
    options.input_shapes = published;
  }
  return options;
}

}  // namespace kiln
