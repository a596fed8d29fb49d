#pragma once

#include <array>
#include <cstdint>

#include "compiler/graph/builder.h"

// Random numbers from a counter. Each call adds a state that counts the runs, and an element is a
// hash of that count and its position, under a key made from the seed and the call. So calls and
// runs differ from each other, and a model repeats its numbers once its state is reset.
namespace kiln {

// Philox 2x32 with ten rounds (Salmon and others, 2011), on ints.
std::array<NodeId, 2> Philox(GraphBuilder& b, std::array<NodeId, 2> counter, uint32_t key);

// Multiples of 2^-24, from 0 and below 1.
NodeId RandomUniform(GraphBuilder& b, const Shape& shape, uint32_t seed);
// With mean 0 and deviation 1.
NodeId RandomNormal(GraphBuilder& b, const Shape& shape, uint32_t seed);
// Ints [rows, count]: draws from the softmax of each row of the matrix `logits`.
NodeId RandomCategories(GraphBuilder& b, NodeId logits, int64_t count, uint32_t seed);

}  // namespace kiln
