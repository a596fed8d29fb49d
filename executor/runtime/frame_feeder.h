#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "executor/runtime/model.h"

namespace kiln {

// A picture from a camera: the planes of YUV 4:2:0, or an external image.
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
  // If set, the planes mean nothing. It has the size of the frame.
  std::optional<TensorObject> image;
};

// Gives a model's inputs their frames. Thread-safe.
class FrameFeeder {
 public:
  // For every later run. Memory is copied at once. Returns the `to_frame` of kiln_model_set_frame.
  absl::StatusOr<std::array<float, 6>> Feed(Model& model, int input, const Frame& frame);

  // While it is held, no input has half of a new frame.
  [[nodiscard]] std::unique_lock<std::mutex> Hold() { return std::unique_lock(mutex_); }

 private:
  // Each checks the frame, and then gives it to the input. They need the mutex held.
  static absl::Status FeedImage(Model& model, const FrameView& view, const Frame& frame);
  absl::Status FeedPlanes(Model& model, const FrameView& view, const Frame& frame,
                          ViewNumbers& numbers);

  std::mutex mutex_;
  // A frame without the gaps between its rows.
  Tensor packed_{DataType::kUint8};
};

}  // namespace kiln
