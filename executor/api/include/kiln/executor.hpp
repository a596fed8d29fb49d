// executor.h for C++17 and later: objects free themselves, and errors are exceptions. It is all
// inline, so it depends on no compiler's ABI. executor.h has the contracts. Code that is built
// without exceptions uses that directly.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kiln/executor.h"

namespace kiln::sdk {

class Error : public std::runtime_error {
 public:
  explicit Error(const kiln_error* error)
      : std::runtime_error(kiln_error_message(error)),
        code_(kiln_error_code(error)),
        group_limit_(kiln_error_group_limit(error)) {}

  // Such as KILN_DEVICE_LOST.
  int32_t code() const { return code_; }
  uint32_t group_limit() const { return group_limit_; }

 private:
  int32_t code_;
  uint32_t group_limit_;
};

// Unset means no end.
using Timeout = std::optional<std::chrono::duration<double>>;

namespace internal {

template <typename T, void (*free)(T*)>
struct Deleter {
  void operator()(T* object) const { free(object); }
};
template <typename T, void (*free)(T*)>
using Owned = std::unique_ptr<T, Deleter<T, free>>;

inline void Check(kiln_error* error) {
  if (const Owned<kiln_error, kiln_error_free> owned{error}) throw Error(error);
}

// Calls a function whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
Result Get(Function function, Arguments... arguments) {
  Result result{};
  Check(function(arguments..., &result));
  return result;
}

// Calls a function whose last parameter is an index, until it gives null.
template <typename Item, typename... Parameters, typename... Arguments>
std::vector<Item> List(const Item* (*function)(Parameters...), Arguments... arguments) {
  std::vector<Item> items;
  while (const Item* item = function(arguments..., items.size())) items.push_back(*item);
  return items;
}

// A time that has passed already must not turn into "forever".
inline double Seconds(Timeout timeout) {
  return !timeout ? KILN_FOREVER : timeout->count() < 0 ? 0 : timeout->count();
}

}  // namespace internal

// Kiln never writes to an input.
inline kiln_object CpuMemory(const void* data, size_t bytes) {
  return {KILN_CPU_MEMORY, 0, const_cast<void*>(data), bytes};
}
template <typename T>
kiln_object CpuMemory(const std::vector<T>& values) {
  return CpuMemory(values.data(), values.size() * sizeof(T));
}
template <typename T>
kiln_object CpuMemory(const std::vector<T>&& temporary) = delete;
inline kiln_object ClBuffer(void* memory) { return {KILN_CL_BUFFER, 0, memory, 0}; }
inline kiln_object ClImage(void* memory) { return {KILN_CL_IMAGE, 0, memory, 0}; }
inline kiln_object GlBuffer(uint32_t name) { return {KILN_GL_BUFFER, name, nullptr, 0}; }
inline kiln_object GlTexture(uint32_t name) { return {KILN_GL_TEXTURE, name, nullptr, 0}; }

// These point to the description, which must last until the object has been bound.
inline kiln_object VulkanBuffer(const kiln_vulkan_buffer& buffer) {
  return {KILN_VULKAN_BUFFER, 0, const_cast<kiln_vulkan_buffer*>(&buffer), 0};
}
inline kiln_object VulkanTexture(const kiln_vulkan_texture& texture) {
  return {KILN_VULKAN_TEXTURE, 0, const_cast<kiln_vulkan_texture*>(&texture), 0};
}

// `order` is KILN_NV12, KILN_NV21 or KILN_I420. Without memory, it lies in the buffer that is
// bound.
inline kiln_frame PackedFrame(int32_t order, uint32_t width, uint32_t height,
                              kiln_bytes memory = {}) {
  kiln_frame frame{};
  frame.struct_size = sizeof(frame);
  internal::Check(kiln_frame_packed(order, width, height, memory, &frame));
  return frame;
}

// Frames that the GPU reads in place.
inline kiln_frame ImageFrame(kiln_object image, uint32_t width, uint32_t height) {
  kiln_frame frame{};
  frame.struct_size = sizeof(frame);
  frame.width = width;
  frame.height = height;
  frame.image = image;
  return frame;
}
inline kiln_object GlExternalTexture(uint32_t name) {
  return {KILN_GL_EXTERNAL_TEXTURE, name, nullptr, 0};
}
// It points to the description, which must last until the frame has been set.
inline kiln_object DmaBuf(const kiln_dma_buf& buffer) {
  return {KILN_DMA_BUF, 0, const_cast<kiln_dma_buf*>(&buffer), 0};
}
// An AHardwareBuffer.
inline kiln_object HardwareBuffer(void* buffer) { return {KILN_HARDWARE_BUFFER, 0, buffer, 0}; }

using Recording = internal::Owned<kiln_recording, kiln_recording_free>;

class Plan {
 public:
  explicit Plan(const std::string& path)
      : plan_(internal::Get<kiln_plan*>(kiln_plan_open, path.c_str())) {}
  // The bytes must outlive it.
  Plan(const void* bytes, size_t size)
      : plan_(internal::Get<kiln_plan*>(kiln_plan_decode, bytes, size, 0)) {}

  std::vector<kiln_tensor> inputs() const {
    return internal::List(kiln_plan_tensor, get(), KILN_INPUT);
  }
  std::vector<kiln_tensor> outputs() const {
    return internal::List(kiln_plan_tensor, get(), KILN_OUTPUT);
  }
  kiln_plan* get() const { return plan_.get(); }

 private:
  internal::Owned<kiln_plan, kiln_plan_free> plan_;
};

class Device {
 public:
  // Fills in `struct_size`.
  explicit Device(kiln_device_options options = {}) {
    options.struct_size = sizeof(options);
    device_.reset(internal::Get<kiln_device*>(kiln_device_open, &options));
  }

  std::string name() const { return kiln_device_name(get()); }
  int32_t backend() const { return kiln_device_backend(get()); }
  void* cl_context() const { return kiln_device_cl_context(get()); }
  void* cl_queue() const { return kiln_device_cl_queue(get()); }
  kiln_vulkan_device vulkan() const { return kiln_device_vulkan(get()); }
  kiln_device* get() const { return device_.get(); }

 private:
  internal::Owned<kiln_device, kiln_device_free> device_;
};

class Model {
 public:
  // Without a device, on one that suits the plan.
  explicit Model(const Plan& plan, const Device* device = nullptr)
      : Model(internal::Get<kiln_model*>(
            kiln_model_load, device == nullptr ? nullptr : device->get(), plan.get())) {}
  explicit Model(kiln_model* owned) : model_(owned) {}

  std::vector<kiln_tensor> inputs() const {
    return internal::List(kiln_model_tensor, get(), KILN_INPUT);
  }
  std::vector<kiln_tensor> outputs() const {
    return internal::List(kiln_model_tensor, get(), KILN_OUTPUT);
  }
  std::vector<kiln_signature> signatures() const {
    return internal::List(kiln_model_signature, get());
  }
  // A model for that entry point, on the same weights and state.
  Model OpenSignature(const std::string& name) {
    return Model(internal::Get<kiln_model*>(kiln_model_open_signature, get(), name.c_str()));
  }
  kiln_memory memory() const { return *kiln_model_memory(get()); }
  kiln_model* get() const { return model_.get(); }

  // By a tensor's name or alias.
  size_t InputIndex(const std::string& name) const {
    return internal::Get<size_t>(kiln_model_find_tensor, get(), KILN_INPUT, name.c_str());
  }
  size_t OutputIndex(const std::string& name) const {
    return internal::Get<size_t>(kiln_model_find_tensor, get(), KILN_OUTPUT, name.c_str());
  }

  void BindInput(size_t index, kiln_object object) {
    internal::Check(kiln_model_bind(get(), KILN_INPUT, index, object));
  }
  void BindOutput(size_t index, kiln_object object) {
    internal::Check(kiln_model_bind(get(), KILN_OUTPUT, index, object));
  }

  // Fills in `struct_size`, and gives `to_frame`.
  std::array<float, 6> SetFrame(size_t index, kiln_frame frame) {
    frame.struct_size = sizeof(frame);
    std::array<float, 6> to_frame{};
    internal::Check(kiln_model_set_frame(get(), index, &frame, to_frame.data()));
    return to_frame;
  }

  void SetInputShape(size_t index, const std::vector<int64_t>& shape) {
    internal::Check(kiln_model_set_input_shape(get(), index, shape.data(), shape.size()));
  }
  // That of the last run.
  std::vector<int64_t> OutputShape(size_t index) {
    const kiln_tensor* output = kiln_model_tensor(get(), KILN_OUTPUT, index);
    std::vector<int64_t> shape(output == nullptr ? 0 : output->rank);
    internal::Check(kiln_model_output_shape(get(), index, shape.data(), shape.size()));
    return shape;
  }

  void Run(Timeout timeout = {}) {
    internal::Check(kiln_model_run(get(), internal::Seconds(timeout)));
  }
  void Start() { internal::Check(kiln_model_start(get())); }
  void StartBetween(const std::vector<kiln_vulkan_semaphore>& waits,
                    const std::vector<kiln_vulkan_semaphore>& signals) {
    internal::Check(kiln_model_start_between(get(), waits.data(), waits.size(), signals.data(),
                                             signals.size()));
  }
  // After the sync file `ready`, unless that is -1.
  void StartAfter(int ready) { internal::Check(kiln_model_start_fenced(get(), ready, nullptr)); }
  // The same, and gives a sync file for the run's end, which the caller closes.
  [[nodiscard]] int StartFenced(int ready = -1) {
    return internal::Get<int>(kiln_model_start_fenced, get(), ready);
  }
  [[nodiscard]] Recording Record(void* command_buffer) {
    return Recording(internal::Get<kiln_recording*>(kiln_model_record, get(), command_buffer));
  }
  // Whether all runs have finished.
  bool Wait(Timeout timeout = {}) {
    return internal::Get<int>(kiln_model_wait, get(), internal::Seconds(timeout)) != 0;
  }
  void LimitWorkInFlight(uint32_t operations) { kiln_model_limit_work(get(), operations); }
  void ResetState() { internal::Check(kiln_model_reset_state(get())); }

  std::vector<kiln_operation> Profile(int32_t runs = 20) {
    internal::Check(kiln_model_profile(get(), runs));
    return internal::List(kiln_model_operation, get());
  }

 private:
  internal::Owned<kiln_model, kiln_model_free> model_;
};

class Conversation {
 public:
  explicit Conversation(Model& model)
      : conversation_(internal::Get<kiln_conversation*>(kiln_conversation_start, model.get())) {}

  uint32_t length() const { return kiln_conversation_length(get()); }
  uint32_t capacity() const { return kiln_conversation_capacity(get()); }
  kiln_conversation* get() const { return conversation_.get(); }

  void Begin(const std::vector<kiln_object>& inputs) {
    internal::Check(kiln_conversation_begin(get(), inputs.data(), inputs.size()));
  }
  // Fills in `struct_size`, and gives the next token.
  int32_t Feed(const std::vector<int32_t>& tokens, kiln_sampling sampling = {}) {
    sampling.struct_size = sizeof(sampling);
    return internal::Get<int32_t>(kiln_conversation_feed, get(), tokens.data(), tokens.size(),
                                  &sampling);
  }
  std::vector<float> Logits() {
    std::vector<float> logits(kiln_conversation_vocabulary(get()));
    internal::Check(kiln_conversation_logits(get(), logits.data(), logits.size()));
    return logits;
  }
  void Rewind(uint32_t length) { internal::Check(kiln_conversation_rewind(get(), length)); }

 private:
  internal::Owned<kiln_conversation, kiln_conversation_free> conversation_;
};

}  // namespace kiln::sdk
