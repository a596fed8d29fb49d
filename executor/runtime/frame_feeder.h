#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "executor/runtime/model.h"

namespace kiln {

// A YUV 4:2:0 picture from a camera.
struct Frame {
  struct Plane {
    // Null if it lies in the GPU buffer that is bound.
    const uint8_t* data = nullptr;
    // The size of that memory.
    uint64_t bytes = 0;
    // Of the first sample, in either.
    uint64_t offset = 0;
    uint32_t row_bytes = 0;
    uint32_t sample_bytes = 0;
  };

  PictureSize size;
  // Y, U and V.
  std::array<Plane, 3> planes;
  Framing framing;
};

// Gives a model's inputs their frames. Thread-safe.
class FrameFeeder {
 public:
  // For every later run. Memory is copied at once. Returns the `to_frame` of kiln_model_set_frame.
  absl::StatusOr<std::array<float, 6>> Feed(Model& model, int input, const Frame& frame);

  // While it is held, no input has half of a new frame.
  [[nodiscard]] std::unique_lock<std::mutex> Hold() { return std::unique_lock(mutex_); }

 private:
  std::mutex mutex_;
  // A frame without the gaps between its rows.
  Tensor packed_{DataType::kUint8};
};

}  // namespace kiln
