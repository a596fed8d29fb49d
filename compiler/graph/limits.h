#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "plan_format/plan/tensor.h"

// What the compiler accepts. The limits bound the time and memory that any model can cost, and
// keep every index of a kernel within 32 bits. Passing one is ResourceExhausted.
namespace kiln {

inline constexpr int64_t kMaxModelBytes = int64_t{1} << 33;
// The rank of a model's tensors, and of those that lowerings make on the way.
inline constexpr int kMaxModelRank = 8;
inline constexpr int kMaxRank = 10;
// A tensor's four-byte elements stay below 2 GiB. Also bounds each number of a window.
inline constexpr int64_t kMaxElements = (int64_t{1} << 29) - 1;
// An attention's scores may be more, if one kernel makes and uses them.
inline constexpr int64_t kMaxScores = int64_t{1} << 34;
// Weights of fewer bits may have more. Padding at most doubles them.
inline constexpr int64_t kMaxWeights = int64_t{1} << 30;
// The candidates of one class in a non-maximum suppression, which one work group holds.
inline constexpr int64_t kMaxSuppressedBoxes = int64_t{1} << 18;
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// Primitives in a graph, constants included.
inline constexpr int64_t kMaxNodes = int64_t{1} << 20;
// Over the whole life of one builder: the bytes that constant folding holds in memory, and its
// steps. A step is an element written or a value combined into one, now or when a plan is written.
inline constexpr int64_t kMaxFoldedBytes = int64_t{1} << 31;
inline constexpr int64_t kMaxFoldingSteps = int64_t{1} << 30;
#else
// A fuzzer would report work near the real limits, such as a sequence of 16,000 steps that unrolls
// as it should, as a lack of memory or a timeout.
inline constexpr int64_t kMaxNodes = int64_t{1} << 14;
inline constexpr int64_t kMaxFoldedBytes = int64_t{1} << 24;
inline constexpr int64_t kMaxFoldingSteps = int64_t{1} << 20;
#endif
// Folding may take so many more steps for each of the weights that the builder is given.
inline constexpr int64_t kFoldingStepsPerWeight = 16;
// The bytes of all the constants that one builder is given: those in memory, and those that are
// views of a file, in which they may overlap.
inline constexpr int64_t kMaxConstantBytes = 2 * kMaxFoldedBytes;
inline constexpr int64_t kMaxWeightBytes = 2 * kMaxModelBytes;

absl::Status CheckModelBytes(uint64_t bytes);

// Checks the rank, and that the extents are not negative and multiply to at most `max_elements`
// even with zeros left out. No product of the extents of a shape that passed can overflow.
absl::Status CheckShape(const Shape& shape, int max_rank = kMaxRank,
                        int64_t max_elements = kMaxElements);

}  // namespace kiln
