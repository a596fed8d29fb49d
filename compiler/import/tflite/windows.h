#pragma once

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/image.h"

// TFLite's sliding windows, and their two kinds of padding.
namespace kiln::tflite {

// `window` with its padding for the image `x`.
Window Padded(GraphBuilder& b, NodeId x, const Window& window, fb::Padding padding);

// Custom options number the paddings from 1, and 0 stands for none.
inline fb::Padding CustomPadding(int64_t number) {
  return number == 1 ? fb::Padding::SAME : fb::Padding::VALID;
}

Window PoolWindow(GraphBuilder& b, NodeId x, const fb::Pool2DOptions& options);

// Strides and dilations, from the options of either 2-D convolution.
template <typename Options>
Window PlaneSteps(const Options& options) {
  return {.stride = {options.stride_h(), options.stride_w()},
          .dilation = {options.dilation_h(), options.dilation_w()}};
}

// `weights` is laid out as op::Conv takes it, and gives the number of groups.
ConvGeometry GeometryOf(GraphBuilder& b, NodeId x, NodeId weights, const Window& steps,
                        fb::Padding padding);

// The spatial extents of the shape that is a transposed convolution's first input.
Ints WantedExtents(const Operator& op, int rank);

// For the gradient of the convolution from an image of spatial extents `wanted`, whose padding it
// crops. `weights` is laid out as TransposedConv takes it.
Window TransposedWindow(GraphBuilder& b, NodeId x, NodeId weights, Window steps,
                        fb::Padding padding, const Ints& wanted);

}  // namespace kiln::tflite
