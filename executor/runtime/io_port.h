#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/tensor_object.h"

namespace kiln {

// One input or output of a loaded model, and the app's object that is bound to it. Errors name it.
class IoPort {
 public:
  // `executable` and the entry point's `dimensions` must outlive it. `noun` is "input" or "output".
  IoPort(Executable& executable, const char* noun, int index, IoDefinition definition,
         std::span<const Dimension> dimensions);

  const std::string& label() const { return label_; }
  const std::vector<BoundedAxis>& bounded_axes() const { return definition_.bounded_axes; }
  // The definition's, with the lengths that its bounded axes have now. They start at their bounds.
  const Shape& shape() const { return shape_; }
  // For an input.
  absl::Status SetShape(std::span<const int64_t> shape);
  // For an output.
  void SetExtent(uint32_t axis, int64_t extent) { shape_[axis] = extent; }

  absl::Status Bind(const TensorObject& object);
  // After another port of the same definition has used the device's side.
  absl::Status Reclaim();
  bool has_cpu_memory() const { return memory_ != nullptr; }
  // Fails unless the port has what a run needs: its GPU object, or values if it is an input.
  absl::Status CheckReady(bool is_input) const;
  // Fails if both are bound to the same GPU object, or to bytes of one that overlap.
  absl::Status CheckApartFrom(const IoPort& other) const;

  // Between the device and the CPU memory that is bound, if any is. They allocate nothing. The copy
  // to the device may happen as late as the end of the next run.
  absl::Status Upload();
  absl::Status Download();

  // Set unbinds the CPU memory.
  absl::Status Set(const Tensor& tensor);
  void Unset() { was_set_ = false; }
  absl::StatusOr<Tensor> Get();

 private:
  absl::Status Named(const absl::Status& status) const;
  absl::Status CheckTakes(ObjectType type) const;
  // Whether the caller's tensor holds only the live elements.
  bool is_cropped() const;
  // Of the caller's tensor.
  size_t CallersElements() const;
  absl::Status CheckShape(std::span<const int64_t> shape) const;
  absl::Status CheckMemorySize() const;
  absl::Status BindCpuMemory(CpuMemory memory);
  absl::Status CopyIn(const void* from, Copying copying);
  absl::Status CopyOut(void* to);
  absl::Status CopyWordsIn(const void* from, Copying copying);
  absl::Status CopyWordsOut(void* to);
  // Between a region and as many elements as the caller's tensor has, in an array as large as the
  // region. The array's order does not last.
  absl::Status WriteLive(Region region, void* elements, Copying copying);
  absl::Status ReadLive(Region region, void* elements);

  Executable& executable_;
  std::string label_;
  IoDefinition definition_;
  std::span<const Dimension> dimensions_;
  Shape shape_;
  // On the device.
  size_t elements_;
  // For the elements in the device's type and order, where those are not the caller's.
  std::vector<uint8_t> converted_;
  // For a port with high words.
  std::vector<int64_t> numbers_;
  std::vector<int32_t> high_words_;
  // Whether those on the device are zeros, as after loading. Most inputs never need others.
  bool has_zero_high_words_ = true;
  void* memory_ = nullptr;
  size_t memory_size_ = 0;
  std::optional<TensorObject> gpu_object_;
  bool was_set_ = false;
};

}  // namespace kiln
