#pragma once

#include <string>

#include "compiler/kernels/body.h"

namespace kiln {

// A digest of what a body computes and how its tensors are stored, and of the kernel generator's
// version. Names and the values of constants are left out, so records carry across models.
std::string TuningKey(const Partition& partition, const Body& body);
// The text of which that is a digest.
std::string Signature(const Partition& partition, const Body& body);

// See TuningTask::near_key.
std::string NearKey(const Partition& partition, const Body& body);

// For people: "conv 3x3x16 -> 56x56x32", or a chain's stages joined by " | ".
std::string Describe(const Graph& graph, const Body& body);

}  // namespace kiln
