#include "executor/cl/memory_object.h"

#include <algorithm>
#include <array>

#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

using Triple = std::array<size_t, 3>;

cl_image_format FormatOf(const Buffer& image) {
  if (image.channel == DataType::kUint8) return {CL_RGBA, CL_UNORM_INT8};
  if (image.channel == DataType::kFloat16) return {CL_RGBA, CL_HALF_FLOAT};
  return {CL_RGBA, CL_FLOAT};
}

template <typename T>
T Property(cl_mem object, cl_mem_info property) {
  return Query<T>(api().clGetMemObjectInfo, object, property);
}

}  // namespace

absl::StatusOr<MemoryObject> MemoryObject::Allocate(const Connection& connection,
                                                    const Buffer& buffer) {
  cl_context context = connection.context.get();
  const cl_mem_flags access =
      buffer.role == BufferRole::kConstants ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  MemoryObject made(buffer);
  if (buffer.type != StorageType::kTexture) {
    // OpenCL has no empty buffers.
    KILN_ASSIGN_OR_RETURN(made.object_,
                          Create("allocate a buffer", api().clCreateBuffer, context, access,
                                 std::max(buffer.size, kBufferAlignment), nullptr));
    if (!buffer.is_image()) return made;
    made.behind_ = std::move(made.object_);
  }
  const cl_image_format format = FormatOf(buffer);
  cl_image_desc shape{};
  shape.image_type = made.behind_ != nullptr ? CL_MEM_OBJECT_IMAGE1D_BUFFER : CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = buffer.width;
  shape.image_height = buffer.height();
  shape.buffer = made.behind_.get();
  KILN_ASSIGN_OR_RETURN(made.object_, Create("allocate an image", api().clCreateImage, context,
                                             access, &format, &shape, nullptr));
  return made;
}

absl::Status MemoryObject::Attach(const Connection& connection, cl_mem object, uint64_t size) {
  const cl_mem_object_type type = buffer_.is_image() ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_BUFFER;
  if (Property<cl_mem_object_type>(object, CL_MEM_TYPE) != type) {
    return absl::InvalidArgumentError(buffer_.is_image() ? "the object is no 2D image"
                                                         : "the object is no buffer");
  }
  if (Property<cl_context>(object, CL_MEM_CONTEXT) != connection.context.get()) {
    return absl::InvalidArgumentError("the object belongs to another OpenCL context");
  }
  const bool is_input = buffer_.role == BufferRole::kInputs;
  if ((Property<cl_mem_flags>(object, CL_MEM_FLAGS) &
       (is_input ? CL_MEM_WRITE_ONLY : CL_MEM_READ_ONLY)) != 0) {
    return absl::InvalidArgumentError(is_input ? "the object is write-only"
                                               : "the object is read-only");
  }
  KILN_RETURN_IF_ERROR(buffer_.is_image()
                           ? CheckImage(object)
                           : CheckObjectSize(Property<size_t>(object, CL_MEM_SIZE), size));
  KILN_RETURN_IF_ERROR(Check(api().clRetainMemObject(object), "retain the object"));
  object_.reset(object);
  return absl::OkStatus();
}

absl::Status MemoryObject::CheckImage(cl_mem image) const {
  const auto format = Query<cl_image_format>(api().clGetImageInfo, image, CL_IMAGE_FORMAT);
  const bool has_format =
      format.image_channel_order == CL_RGBA &&
      format.image_channel_data_type == FormatOf(buffer_).image_channel_data_type;
  return CheckTexture(buffer_, has_format,
                      Query<size_t>(api().clGetImageInfo, image, CL_IMAGE_WIDTH),
                      Query<size_t>(api().clGetImageInfo, image, CL_IMAGE_HEIGHT));
}

absl::Status MemoryObject::Write(cl_command_queue queue, const Region& region, const void* bytes,
                                 Copying copying) const {
  const cl_bool blocks = copying == Copying::kAtOnce ? CL_TRUE : CL_FALSE;
  if (buffer_.type != StorageType::kTexture) {
    return Check(api().clEnqueueWriteBuffer(queue, linear(), blocks, region.offset, region.size,
                                            bytes, 0, nullptr, nullptr),
                 "copy to the device");
  }
  return ForEachRectangle(buffer_, region, [&](const Rectangle& part) {
    return Check(api().clEnqueueWriteImage(queue, get(), blocks, Triple{0, part.row, 0}.data(),
                                           Triple{part.width, part.height, 1}.data(), 0, 0,
                                           static_cast<const char*>(bytes) + part.offset, 0,
                                           nullptr, nullptr),
                 "copy to an image");
  });
}

absl::Status MemoryObject::Read(cl_command_queue queue, const Region& region, void* bytes) const {
  if (buffer_.type != StorageType::kTexture) {
    return CheckWait(api().clEnqueueReadBuffer(queue, linear(), CL_TRUE, region.offset, region.size,
                                               bytes, 0, nullptr, nullptr),
                     "copy from the device");
  }
  return ForEachRectangle(buffer_, region, [&](const Rectangle& part) {
    return CheckWait(
        api().clEnqueueReadImage(queue, get(), CL_TRUE, Triple{0, part.row, 0}.data(),
                                 Triple{part.width, part.height, 1}.data(), 0, 0,
                                 static_cast<char*>(bytes) + part.offset, 0, nullptr, nullptr),
        "copy from an image");
  });
}

}  // namespace kiln::cl
