#include "executor/runtime/io_port.h"

#include <algorithm>
#include <utility>

#include "executor/runtime/corner.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// 0 for a null object.
struct HandleOf {
  uint64_t operator()(ClBuffer buffer) const { return Of(buffer.memory); }
  uint64_t operator()(ClImage image) const { return Of(image.memory); }
  uint64_t operator()(GlBuffer buffer) const { return buffer.name; }
  uint64_t operator()(GlTexture texture) const { return texture.name; }
  uint64_t operator()(CpuMemory memory) const { return Of(memory.data); }
  uint64_t operator()(const VulkanBuffer& buffer) const { return buffer.buffer; }
  uint64_t operator()(const VulkanTexture& texture) const { return texture.image; }
  uint64_t operator()(GlExternalTexture texture) const { return texture.name; }
  uint64_t operator()(const DmaBuf& buffer) const { return buffer.plane_count; }
  uint64_t operator()(HardwareBuffer buffer) const { return Of(buffer.buffer); }
  static uint64_t Of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
};

uint64_t OffsetIn(const TensorObject& object) {
  const auto* buffer = std::get_if<VulkanBuffer>(&object);
  return buffer == nullptr ? 0 : buffer->offset;
}

}  // namespace

IoPort::IoPort(Executable& executable, const char* noun, int index, IoDefinition definition,
               std::span<const Dimension> dimensions)
    : executable_(executable),
      label_(absl::StrCat(noun, " ", index, " (\"", definition.name, "\")")),
      definition_(std::move(definition)),
      dimensions_(dimensions),
      shape_(definition_.shape),
      elements_(definition_.region.size / SizeOf(definition_.storage)),
      numbers_(definition_.high_words.size / sizeof(int32_t)),
      high_words_(numbers_.size()) {
  if (definition_.type != definition_.storage || !numbers_.empty() || is_cropped()) {
    converted_.resize(definition_.region.size);
  }
}

bool IoPort::is_cropped() const {
  return !bounded_axes().empty() && definition_.object == ObjectType::kCpuMemory &&
         definition_.layout == Layout::kBhwc;
}

size_t IoPort::CallersElements() const { return is_cropped() ? ElementCount(shape_) : elements_; }

absl::Status IoPort::CheckShape(std::span<const int64_t> shape) const {
  const auto unlike = [&] {
    return absl::InvalidArgumentError(absl::StrCat(
        "expected ", bounded_axes().empty() ? "" : "up to ", ToString(definition_.shape),
        ", but got ", ToString(Shape(shape.begin(), shape.end()))));
  };
  if (shape.size() != shape_.size()) return unlike();
  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    const auto bounded = std::ranges::find(bounded_axes(), axis, &BoundedAxis::axis);
    if (bounded == bounded_axes().end()) {
      if (shape[axis] != shape_[axis]) return unlike();
    } else if (shape[axis] < 1 || shape[axis] > definition_.shape[axis]) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the dimension '", dimensions_[bounded->dimension].name, "' is ", shape[axis],
          ", but must be from 1 to its bound of ", definition_.shape[axis]));
    }
  }
  return absl::OkStatus();
}

absl::Status IoPort::SetShape(std::span<const int64_t> shape) {
  KILN_RETURN_IF_ERROR(Named(CheckShape(shape)));
  if (is_cropped() && !std::ranges::equal(shape, shape_)) was_set_ = false;
  std::ranges::copy(shape, shape_.begin());
  return absl::OkStatus();
}

absl::Status IoPort::CheckMemorySize() const {
  return Named(CheckObjectSize(memory_size_, CallersElements() * SizeOf(definition_.type)));
}

absl::Status IoPort::Bind(const TensorObject& object) {
  KILN_RETURN_IF_ERROR(CheckTakes(static_cast<ObjectType>(object.index())));
  if (std::visit(HandleOf(), object) == 0 && elements_ > 0)
    return Named(absl::InvalidArgumentError("the object is null"));
  if (const auto* memory = std::get_if<CpuMemory>(&object)) return Named(BindCpuMemory(*memory));
  KILN_RETURN_IF_ERROR(Named(executable_.Attach(definition_.region, object)));
  gpu_object_ = object;
  return absl::OkStatus();
}

absl::Status IoPort::Reclaim() {
  has_zero_high_words_ = was_set_ = false;
  // A frame goes with its view, and the app may have closed its buffer.
  if (IsExternalImage(definition_.object)) gpu_object_.reset();
  if (!gpu_object_) return absl::OkStatus();
  const absl::Status status = executable_.Attach(definition_.region, *gpu_object_);
  // The app has deleted or changed the object, and must bind another.
  if (absl::IsInvalidArgument(status)) gpu_object_.reset();
  return absl::IsInvalidArgument(status) ? absl::OkStatus() : Named(status);
}

absl::Status IoPort::CheckReady(bool is_input) const {
  const bool is_on_cpu = definition_.object == ObjectType::kCpuMemory;
  if (is_on_cpu ? !is_input || was_set_ || has_cpu_memory() || elements_ == 0
                : gpu_object_.has_value()) {
    return absl::OkStatus();
  }
  return Named(absl::FailedPreconditionError("nothing is bound to it"));
}

absl::Status IoPort::CheckApartFrom(const IoPort& other) const {
  if (!gpu_object_ || !other.gpu_object_ || this == &other ||
      definition_.object != other.definition_.object ||
      std::visit(HandleOf(), *gpu_object_) != std::visit(HandleOf(), *other.gpu_object_)) {
    return absl::OkStatus();
  }
  const uint64_t start = OffsetIn(*gpu_object_);
  const uint64_t other_start = OffsetIn(*other.gpu_object_);
  if (start + definition_.region.size <= other_start ||
      other_start + other.definition_.region.size <= start) {
    return absl::OkStatus();
  }
  return Named(absl::InvalidArgumentError("its object is also bound to " + other.label_));
}

absl::Status IoPort::Upload() {
  if (!has_cpu_memory()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CheckMemorySize());
  return Named(CopyIn(memory_, Copying::kInQueue));
}

absl::Status IoPort::Download() {
  if (!has_cpu_memory()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CheckMemorySize());
  return Named(CopyOut(memory_));
}

absl::Status IoPort::Set(const Tensor& tensor) {
  KILN_RETURN_IF_ERROR(CheckTakes(ObjectType::kCpuMemory));
  if (is_cropped()) KILN_RETURN_IF_ERROR(Named(CheckShape(tensor.shape)));
  const Shape shape = is_cropped() ? tensor.shape : definition_.laid_out_shape();
  if (tensor.type != definition_.type || tensor.shape != shape) {
    return Named(absl::InvalidArgumentError(
        absl::StrCat("expected ", Name(definition_.type), " ", ToString(shape), ", but got ",
                     Name(tensor.type), " ", ToString(tensor.shape))));
  }
  if (const size_t size = ElementCount(shape) * SizeOf(tensor.type); tensor.bytes.size() != size) {
    return Named(absl::InvalidArgumentError(
        absl::StrCat("expected ", size, " bytes, but the tensor has ", tensor.bytes.size())));
  }
  if (is_cropped()) KILN_RETURN_IF_ERROR(SetShape(shape));
  KILN_RETURN_IF_ERROR(Named(CopyIn(tensor.bytes.data(), Copying::kAtOnce)));
  memory_ = nullptr;
  was_set_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> IoPort::Get() {
  KILN_RETURN_IF_ERROR(CheckTakes(ObjectType::kCpuMemory));
  Tensor tensor =
      Tensor::Zeros(definition_.type, is_cropped() ? shape_ : definition_.laid_out_shape());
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
  // Otherwise each run checks it against the shape of that run.
  if (!is_cropped()) KILN_RETURN_IF_ERROR(CheckObjectSize(memory.size, elements_ * element_size));
  if (HandleOf()(memory) % element_size != 0) {
    return absl::InvalidArgumentError("the memory is not aligned for " + Name(definition_.type));
  }
  memory_ = elements_ > 0 ? memory.data : nullptr;
  memory_size_ = memory.size;
  return absl::OkStatus();
}

absl::Status IoPort::CopyIn(const void* from, Copying copying) {
  const size_t count = CallersElements();
  if (count == 0) return absl::OkStatus();
  if (!numbers_.empty()) return CopyWordsIn(from, copying);
  if (converted_.empty()) return executable_.Write(definition_.region, from, copying);
  KILN_RETURN_IF_ERROR(
      Convert(definition_.type, from, definition_.storage, converted_.data(), count));
  return WriteLive(definition_.region, converted_.data(), copying);
}

absl::Status IoPort::CopyOut(void* to) {
  const size_t count = CallersElements();
  if (count == 0) return absl::OkStatus();
  if (!numbers_.empty()) return CopyWordsOut(to);
  if (converted_.empty()) return executable_.Read(definition_.region, to);
  KILN_RETURN_IF_ERROR(ReadLive(definition_.region, converted_.data()));
  return Convert(definition_.storage, converted_.data(), definition_.type, to, count);
}

absl::Status IoPort::CopyWordsIn(const void* from, Copying copying) {
  const size_t count = CallersElements();
  KILN_RETURN_IF_ERROR(Convert(definition_.type, from, DataType::kInt64, numbers_.data(), count));
  auto* low_words = reinterpret_cast<int32_t*>(converted_.data());
  bool are_zeros = true;
  for (size_t i = 0; i < count; ++i) {
    const Words words = Words::Of(numbers_[i]);
    low_words[i] = words.low;
    high_words_[i] = words.high;
    are_zeros &= words.high == 0;
  }
  if (!are_zeros) {
    has_zero_high_words_ = false;
    KILN_RETURN_IF_ERROR(WriteLive(definition_.high_words, high_words_.data(), copying));
  } else if (!has_zero_high_words_) {
    // All of them, since a later run may be longer.
    std::ranges::fill(high_words_, 0);
    KILN_RETURN_IF_ERROR(executable_.Write(definition_.high_words, high_words_.data(), copying));
    has_zero_high_words_ = true;
  }
  return WriteLive(definition_.region, low_words, copying);
}

absl::Status IoPort::CopyWordsOut(void* to) {
  const size_t count = CallersElements();
  auto* low_words = reinterpret_cast<int32_t*>(converted_.data());
  KILN_RETURN_IF_ERROR(ReadLive(definition_.region, low_words));
  KILN_RETURN_IF_ERROR(ReadLive(definition_.high_words, high_words_.data()));
  for (size_t i = 0; i < count; ++i) numbers_[i] = Words{low_words[i], high_words_[i]}.Joined();
  return Convert(DataType::kInt64, numbers_.data(), definition_.type, to, count);
}

absl::Status IoPort::WriteLive(Region region, void* elements, Copying copying) {
  if (is_cropped()) {
    const size_t size = SizeOf(definition_.storage);
    SpreadToCorner(shape_, definition_.shape, size, elements);
    region.size = CornerSpan(shape_, definition_.shape) * size;
  }
  return executable_.Write(region, elements, copying);
}

absl::Status IoPort::ReadLive(Region region, void* elements) {
  if (!is_cropped()) return executable_.Read(region, elements);
  const size_t size = SizeOf(definition_.storage);
  region.size = CornerSpan(shape_, definition_.shape) * size;
  KILN_RETURN_IF_ERROR(executable_.Read(region, elements));
  CollectFromCorner(shape_, definition_.shape, size, elements);
  return absl::OkStatus();
}

}  // namespace kiln
