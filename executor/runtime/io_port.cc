#include "executor/runtime/io_port.h"

#include <utility>

#include "plan_format/plan/io_format.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

struct HandleOf {
  ObjectHandle operator()(ClBuffer buffer) const { return Of(buffer.memory); }
  ObjectHandle operator()(ClImage image) const { return Of(image.memory); }
  ObjectHandle operator()(GlBuffer buffer) const { return buffer.name; }
  ObjectHandle operator()(GlTexture texture) const { return texture.name; }
  ObjectHandle operator()(CpuMemory memory) const { return Of(memory.data); }
  ObjectHandle operator()(VulkanObject /*object*/) const { return 0; }
  static ObjectHandle Of(void* pointer) { return reinterpret_cast<ObjectHandle>(pointer); }
};

}  // namespace

IoPort::IoPort(Executable& executable, const char* noun, int index, IoDefinition definition)
    : executable_(executable),
      label_(absl::StrCat(noun, " ", index, " (\"", definition.name, "\")")),
      definition_(std::move(definition)),
      elements_(definition_.region.size / SizeOf(definition_.storage)),
      numbers_(definition_.high_words.size / sizeof(int32_t)),
      high_words_(numbers_.size()) {
  if (definition_.type != definition_.storage || !numbers_.empty()) {
    converted_.resize(definition_.region.size);
  }
}

absl::Status IoPort::Bind(const TensorObject& object) {
  if (std::holds_alternative<VulkanObject>(object)) return Named(VulkanIsUnsupported());
  KILN_RETURN_IF_ERROR(CheckTakes(static_cast<ObjectType>(object.index())));
  const ObjectHandle handle = std::visit(HandleOf(), object);
  if (handle == 0 && elements_ > 0) return Named(absl::InvalidArgumentError("the object is null"));
  if (const auto* memory = std::get_if<CpuMemory>(&object)) return Named(BindCpuMemory(*memory));
  KILN_RETURN_IF_ERROR(Named(executable_.Attach(definition_.region, handle)));
  gpu_object_ = handle;
  return absl::OkStatus();
}

absl::Status IoPort::Reclaim() {
  has_zero_high_words_ = was_set_ = false;
  if (gpu_object_ == 0) return absl::OkStatus();
  const absl::Status status = executable_.Attach(definition_.region, gpu_object_);
  // The app has deleted or changed the object, and must bind another.
  if (absl::IsInvalidArgument(status)) gpu_object_ = 0;
  return absl::IsInvalidArgument(status) ? absl::OkStatus() : Named(status);
}

absl::Status IoPort::CheckReady(bool is_input) const {
  const bool is_on_cpu = definition_.object == ObjectType::kCpuMemory;
  if (is_on_cpu ? !is_input || was_set_ || has_cpu_memory() || elements_ == 0 : gpu_object_ != 0) {
    return absl::OkStatus();
  }
  return Named(absl::FailedPreconditionError("nothing is bound to it"));
}

absl::Status IoPort::CheckApartFrom(const IoPort& other) const {
  if (gpu_object_ == 0 || gpu_object_ != other.gpu_object_ || this == &other ||
      definition_.object != other.definition_.object) {
    return absl::OkStatus();
  }
  return Named(absl::InvalidArgumentError("its object is also bound to " + other.label_));
}

absl::Status IoPort::Upload() {
  return has_cpu_memory() ? Named(CopyIn(memory_, Copying::kInQueue)) : absl::OkStatus();
}

absl::Status IoPort::Download() {
  return has_cpu_memory() ? Named(CopyOut(memory_)) : absl::OkStatus();
}

absl::Status IoPort::Set(const Tensor& tensor) {
  KILN_RETURN_IF_ERROR(CheckTakes(ObjectType::kCpuMemory));
  const Shape shape = definition_.laid_out_shape();
  if (tensor.type != definition_.type || tensor.shape != shape) {
    return Named(absl::InvalidArgumentError(
        absl::StrCat("expected ", Name(definition_.type), " ", ToString(shape), ", but got ",
                     Name(tensor.type), " ", ToString(tensor.shape))));
  }
  if (const size_t size = elements_ * SizeOf(tensor.type); tensor.bytes.size() != size) {
    return Named(absl::InvalidArgumentError(
        absl::StrCat("expected ", size, " bytes, but the tensor has ", tensor.bytes.size())));
  }
  KILN_RETURN_IF_ERROR(Named(CopyIn(tensor.bytes.data(), Copying::kAtOnce)));
  memory_ = nullptr;
  was_set_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> IoPort::Get() {
  KILN_RETURN_IF_ERROR(CheckTakes(ObjectType::kCpuMemory));
  Tensor tensor = Tensor::Zeros(definition_.type, definition_.laid_out_shape());
  KILN_RETURN_IF_ERROR(Named(CopyOut(tensor.bytes.data())));
  return tensor;
}

absl::Status IoPort::Named(const absl::Status& status) const { return Annotate(status, label_); }

absl::Status IoPort::CheckTakes(ObjectType type) const {
  if (type == definition_.object) return absl::OkStatus();
  return Named(
      absl::InvalidArgumentError(absl::StrCat("the plan was compiled for the object type ",
                                              Name(definition_.object), ", not ", Name(type))));
}

absl::Status IoPort::BindCpuMemory(CpuMemory memory) {
  const size_t element_size = SizeOf(definition_.type);
  KILN_RETURN_IF_ERROR(CheckObjectSize(memory.size, elements_ * element_size));
  if (HandleOf()(memory) % element_size != 0) {
    return absl::InvalidArgumentError("the memory is not aligned for " + Name(definition_.type));
  }
  memory_ = elements_ > 0 ? memory.data : nullptr;
  return absl::OkStatus();
}

absl::Status IoPort::CopyIn(const void* from, Copying copying) {
  if (elements_ == 0) return absl::OkStatus();
  if (!numbers_.empty()) return CopyWordsIn(from, copying);
  if (converted_.empty()) return executable_.Write(definition_.region, from, copying);
  KILN_RETURN_IF_ERROR(
      Convert(definition_.type, from, definition_.storage, converted_.data(), elements_));
  return executable_.Write(definition_.region, converted_.data(), copying);
}

absl::Status IoPort::CopyOut(void* to) {
  if (elements_ == 0) return absl::OkStatus();
  if (!numbers_.empty()) return CopyWordsOut(to);
  if (converted_.empty()) return executable_.Read(definition_.region, to);
  KILN_RETURN_IF_ERROR(executable_.Read(definition_.region, converted_.data()));
  return Convert(definition_.storage, converted_.data(), definition_.type, to, elements_);
}

absl::Status IoPort::CopyWordsIn(const void* from, Copying copying) {
  KILN_RETURN_IF_ERROR(
      Convert(definition_.type, from, DataType::kInt64, numbers_.data(), elements_));
  auto* low_words = reinterpret_cast<int32_t*>(converted_.data());
  bool are_zeros = true;
  for (size_t i = 0; i < elements_; ++i) {
    const Words words = Words::Of(numbers_[i]);
    low_words[i] = words.low;
    high_words_[i] = words.high;
    are_zeros &= words.high == 0;
  }
  if (!are_zeros || !has_zero_high_words_) {
    has_zero_high_words_ = false;
    KILN_RETURN_IF_ERROR(executable_.Write(definition_.high_words, high_words_.data(), copying));
    has_zero_high_words_ = are_zeros;
  }
  return executable_.Write(definition_.region, low_words, copying);
}

absl::Status IoPort::CopyWordsOut(void* to) {
  auto* low_words = reinterpret_cast<int32_t*>(converted_.data());
  KILN_RETURN_IF_ERROR(executable_.Read(definition_.region, low_words));
  KILN_RETURN_IF_ERROR(executable_.Read(definition_.high_words, high_words_.data()));
  for (size_t i = 0; i < elements_; ++i) numbers_[i] = Words{low_words[i], high_words_[i]}.Joined();
  return Convert(DataType::kInt64, numbers_.data(), definition_.type, to, elements_);
}

}  // namespace kiln
