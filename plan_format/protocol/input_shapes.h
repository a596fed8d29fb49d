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

// The options with those shapes, such as a model was published with, if they serve. They do if the
// options give no shapes, or only ones that a plan for them takes alike.
PlanOptions WithShapesThatServe(PlanOptions options, std::span<const DeclaredInput> inputs,
                                const std::map<std::string, Shape>& offered);

// The shapes of the options' bucket, by the inputs' names: each length on an axis that the model
// leaves open, other than a batch, becomes a bound. That is the next power of two from 16 up.
std::map<std::string, Shape> BucketShapes(const PlanOptions& options,
                                          std::span<const DeclaredInput> inputs);

}  // namespace kiln
