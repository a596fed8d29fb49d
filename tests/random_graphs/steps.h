#pragma once

#include <vector>

#include "tests/random_graphs/draft.h"

namespace kiln {

// Adds a few nodes to a draft, and keeps at least one value.
using Step = void (*)(Draft&);

// Every ScalarOp on every type that it takes.
std::vector<Step> ScalarSteps();
// Every other primitive, with any attributes.
std::vector<Step> PrimitiveSteps();
// Primitives that take an image and leave one, so that long runs of layers arise.
std::vector<Step> ImageSteps();
// Pieces of real networks, which reach the passes and fusions that single primitives rarely do.
std::vector<Step> MotifSteps();

}  // namespace kiln
