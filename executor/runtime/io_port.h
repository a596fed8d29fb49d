#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/tensor_object.h"

namespace kiln {

// One input or output of a loaded model, and the app's object that is bound to it. Errors name it.
class IoPort {
 public:
  // `executable` must outlive it. `noun` is "input" or "output".
  IoPort(Executable& executable, const char* noun, int index, IoDefinition definition);

  absl::Status Bind(const TensorObject& object);
  // After another port of the same definition has used the device's side.
  absl::Status Reclaim();
  bool has_cpu_memory() const { return memory_ != nullptr; }
  // Fails unless the port has what a run needs: its GPU object, or values if it is an input.
  absl::Status CheckReady(bool is_input) const;
  // Fails if both are bound to the same GPU object.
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
  absl::Status BindCpuMemory(CpuMemory memory);
  absl::Status CopyIn(const void* from, Copying copying);
  absl::Status CopyOut(void* to);
  absl::Status CopyWordsIn(const void* from, Copying copying);
  absl::Status CopyWordsOut(void* to);

  Executable& executable_;
  std::string label_;
  IoDefinition definition_;
  size_t elements_;
  // For the elements in the device's type, where that is not the caller's.
  std::vector<uint8_t> converted_;
  // For a port with high words.
  std::vector<int64_t> numbers_;
  std::vector<int32_t> high_words_;
  // Whether those on the device are zeros, as after loading. Most inputs never need others.
  bool has_zero_high_words_ = true;
  void* memory_ = nullptr;
  ObjectHandle gpu_object_ = 0;
  bool was_set_ = false;
};

}  // namespace kiln
