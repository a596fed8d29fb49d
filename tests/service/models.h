#pragma once

#include <cstdint>
#include <string>

namespace kiln {

// Pairs of convolutions, as a .tflite file. Models of one size differ only in their weights.
std::string SmallModel(uint32_t seed = 0, int64_t channels = 8, int pairs = 1);

}  // namespace kiln
