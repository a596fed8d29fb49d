#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "plan_format/protocol/messages.h"

// The shapes that a request gives its inputs. An extent there is fixed, or it is a bound.
namespace kiln {

// The extent of an axis that takes every length from 1 to `bound`.
constexpr int64_t UpTo(int64_t bound) { return bound > 1 ? -bound : bound; }
constexpr bool IsBound(int64_t extent) { return extent < -1; }
bool HasBound(const Shape& shape);

// `key` is a name, or else a position as a decimal number.
std::optional<size_t> FindInput(std::span<const DeclaredInput> inputs, const std::string& key);

// The options with the shapes that a model was published with, if those serve. They do if the
// options give no shapes, or only ones that a plan for the published shapes takes alike.
PlanOptions WithPublishedShapes(PlanOptions options, std::span<const DeclaredInput> inputs,
                                const std::map<std::string, Shape>& published);

}  // namespace kiln
