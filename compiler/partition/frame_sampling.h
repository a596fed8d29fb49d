#pragma once

#include <cstdint>
#include <vector>

#include "compiler/passes/io_formats.h"

namespace kiln {

// A node's part in sampling a camera's frame. The steps share many values, but all of one pixel, so
// they cost nothing to compute in place, where the usual prices would have them stored.
enum class Sampling : uint8_t { kNone, kStep, kPicture };

// By node.
std::vector<Sampling> FindFrameSampling(const Graph& graph, const PortForms& forms);

}  // namespace kiln
