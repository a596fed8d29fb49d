#pragma once

#include "compiler/import/tflite/model.h"
#include "compiler/lowering/image.h"

// The two kinds of padding that TFLite's sliding windows have.
namespace kiln::tflite {

// `window` with its padding for the image `x`.
inline Window Padded(GraphBuilder& b, NodeId x, const Window& window, fb::Padding padding) {
  if (padding == fb::Padding::SAME) return WithSamePadding(b, x, window);
  if (padding != fb::Padding::VALID) b.Fail("the padding is neither SAME nor VALID");
  return window;
}

// Custom options number the paddings from 1, and 0 stands for none.
inline fb::Padding CustomPadding(int64_t number) {
  return number == 1 ? fb::Padding::SAME : fb::Padding::VALID;
}

}  // namespace kiln::tflite
