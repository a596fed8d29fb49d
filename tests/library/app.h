#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "executor/device.h"

namespace kiln {

// Stands in for an app that has a GPU context of its own and keeps tensors in it. On OpenGL ES the
// context is current on the thread that made this. Its objects last as long as it does.
class App {
 public:
  static absl::StatusOr<std::unique_ptr<App>> Start(Backend backend);
  virtual ~App() = default;

  // Options that borrow the context.
  virtual DeviceOptions Lend() const = 0;

  // An object with exactly the tensor's bytes, but in whole words except on OpenCL.
  virtual TensorObject MakeBuffer(const Tensor& contents) = 0;
  // RGBA of the tensor's type, with default filters, and as high as the tensor needs.
  virtual TensorObject MakeTexture(const Tensor& contents, int width) = 0;
  // Overwrites a tensor like the one that the object was made from. A buffer ignores `width`.
  virtual void Read(const TensorObject& object, int width, Tensor& contents) = 0;
};

}  // namespace kiln
