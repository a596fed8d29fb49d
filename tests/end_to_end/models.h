#pragma once

#include <string>

#include "plan_format/plan/tensor.h"

// Small .tflite files, and inputs for them.
namespace kiln {

// x + 1, for an x of this shape, in which -1 is a dynamic dimension.
std::string IncrementModel(const Shape& shape);

// A convolution, a depthwise one, a pool and a classifier, all of odd sizes.
std::string ConvolutionalModel();
inline const Shape kConvolutionalInput = {1, 13, 11, 3};

// Concatenates more tensors than a small device can bind, and reduces rows longer than its groups.
std::string WideModel();
inline const Shape kWideInput = {3, 301};

// Takes [4]. The tensor "huge" is x * 1e6, and the output scales it back.
std::string OverflowingModel();

// Takes [4]. It reads row x - 100 of a table of ten, so only values from 100 to 109 are valid.
std::string LookupModel();

// Takes [4]. The tensor "magnitude" is |x|; the operators Frobnicate and Twiddle follow it.
std::string UnsupportedModel();

// Floats from -1 to 1, the same at each call.
Tensor Noise(const Shape& shape);

}  // namespace kiln
