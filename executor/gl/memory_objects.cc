#include "executor/gl/memory_objects.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

struct TexelFormat {
  GLenum internal;
  GLenum channel;
};

TexelFormat FormatOf(const Buffer& texture) {
  if (texture.channel == DataType::kUint8) return {GL_RGBA8, GL_UNSIGNED_BYTE};
  if (texture.channel == DataType::kFloat16) return {GL_RGBA16F, GL_HALF_FLOAT};
  return {GL_RGBA32F, GL_FLOAT};
}

void SelectTexture(GLuint name) {
  api().glActiveTexture(GL_TEXTURE0);
  api().glBindTexture(GL_TEXTURE_2D, name);
}

void UseDensePixelsInCpuMemory() {
  api().glBindBuffer(GL_PIXEL_PACK_BUFFER, 0);
  api().glBindBuffer(GL_PIXEL_UNPACK_BUFFER, 0);
  for (const auto& [parameter, value] : kPixelStoreDefaults) api().glPixelStorei(parameter, value);
}

// An empty buffer could not be bound.
void SizeBuffer(GLuint name, uint64_t size, GLenum usage) {
  api().glBindBuffer(GL_COPY_WRITE_BUFFER, name);
  api().glBufferData(GL_COPY_WRITE_BUFFER,
                     static_cast<GLsizeiptr>(std::max(size, kBufferAlignment)), nullptr, usage);
}

absl::Status CheckCallersBuffer(GLuint name, uint64_t size) {
  if (api().glIsBuffer(name) == GL_FALSE)
    return absl::InvalidArgumentError(absl::StrCat("the context has no buffer ", name));
  GLint64 found = 0;
  api().glBindBuffer(GL_COPY_READ_BUFFER, name);
  api().glGetBufferParameteri64v(GL_COPY_READ_BUFFER, GL_BUFFER_SIZE, &found);
  return CheckObjectSize(found, InWholeWords(size));
}

absl::Status CheckCallersTexture(GLuint name, const Buffer& wanted) {
  const bool exists = api().glIsTexture(name) == GL_TRUE;
  if (exists) SelectTexture(name);
  if (!exists || api().glGetError() != GL_NO_ERROR) {
    return absl::InvalidArgumentError(absl::StrCat("the context has no GL_TEXTURE_2D ", name));
  }
  const auto of_level = [](GLenum property) {
    GLint value = 0;
    api().glGetTexLevelParameteriv(GL_TEXTURE_2D, 0, property, &value);
    return value;
  };
  const auto of_texture = [](GLenum property) {
    GLint value = 0;
    api().glGetTexParameteriv(GL_TEXTURE_2D, property, &value);
    return value;
  };
  GLint format = of_level(GL_TEXTURE_INTERNAL_FORMAT);
  if (format == GL_RGBA && of_level(GL_TEXTURE_RED_SIZE) == 8) format = GL_RGBA8;
  KILN_RETURN_IF_ERROR(CheckTexture(wanted, format == FormatOf(wanted).internal,
                                    of_level(GL_TEXTURE_WIDTH), of_level(GL_TEXTURE_HEIGHT)));
  if (of_texture(GL_TEXTURE_BASE_LEVEL) != 0)
    return absl::InvalidArgumentError("the texture's base level is not 0");
  if (wanted.role == BufferRole::kOutputs && of_texture(GL_TEXTURE_IMMUTABLE_FORMAT) == GL_FALSE) {
    return absl::InvalidArgumentError("a kernel can write only a texture made by glTexStorage2D");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MemoryObjects::Allocate(const Plan& plan) {
  buffers_ = plan.buffers;
  callers_ = CallersRegions(plan);
  names_.resize(buffers_.size());
  read_images_.resize(buffers_.size());
  for (uint32_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    if (std::ranges::count(callers_, i, &Region::buffer) > 0) continue;
    if (buffer.is_image()) {
      KILN_RETURN_IF_ERROR(AllocateTexture(i));
    } else {
      api().glGenBuffers(1, &names_[i]);
      SizeBuffer(owned_.buffers.emplace_back(names_[i]), buffer.size, GL_STATIC_COPY);
    }
  }
  api().glGenBuffers(1, &staging_);
  owned_.buffers.push_back(staging_);
  // Under its own filters a texture of floats, or one without mipmaps, may read as black.
  api().glGenSamplers(1, &sampler_);
  api().glSamplerParameteri(sampler_, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
  api().glSamplerParameteri(sampler_, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
  // So does an external texture that repeats.
  api().glSamplerParameteri(sampler_, GL_TEXTURE_WRAP_S, GL_CLAMP_TO_EDGE);
  api().glSamplerParameteri(sampler_, GL_TEXTURE_WRAP_T, GL_CLAMP_TO_EDGE);
  owned_.sampler = sampler_;
  return TakeErrors("allocate the buffers");
}

absl::Status MemoryObjects::AllocateCache(std::vector<GLuint>& names) const {
  for (const uint32_t index : CacheBuffers(buffers_)) {
    api().glGenBuffers(1, &names.emplace_back());
    SizeBuffer(names.back(), buffers_[index].size, GL_STATIC_COPY);
  }
  return TakeErrors("allocate a cache");
}

void MemoryObjects::SwapCache(std::vector<GLuint>& names) {
  auto other = names.begin();
  for (const uint32_t index : CacheBuffers(buffers_)) {
    *std::ranges::find(owned_.buffers, names_[index]) = *other;
    std::swap(names_[index], *other++);
  }
}

absl::Status MemoryObjects::AllocateTexture(uint32_t index) {
  const Buffer& buffer = buffers_[index];
  const PictureSize size = {buffer.width, static_cast<uint32_t>(buffer.height())};
  api().glGenTextures(1, &names_[index]);
  SelectTexture(owned_.textures.emplace_back(names_[index]));
  api().glTexStorage2D(GL_TEXTURE_2D, 1, FormatOf(buffer).internal,
                       static_cast<GLsizei>(size.width), static_cast<GLsizei>(size.height));
  if (buffer.type != StorageType::kExternalTexture) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(TakeErrors("allocate a texture of the largest frame's size"));
  KILN_ASSIGN_OR_RETURN(ExternalImage image, ExternalImage::OfTexture(names_[index], size));
  read_images_[index] = &(owned_.own_images[index] = std::move(image));
  return absl::OkStatus();
}

absl::Status MemoryObjects::CheckCallers(const Region& region, GLuint name) const {
  const Buffer& buffer = buffers_[region.buffer];
  if (buffer.type == StorageType::kExternalTexture) {
    api().glActiveTexture(GL_TEXTURE0);
    return owned_.frames[region.buffer].CheckExists();
  }
  return buffer.is_image() ? CheckCallersTexture(name, buffer)
                           : CheckCallersBuffer(name, region.size);
}

absl::Status MemoryObjects::Attach(const Region& region, const TensorObject& object) {
  if (buffers_[region.buffer].type == StorageType::kExternalTexture) {
    api().glActiveTexture(GL_TEXTURE0);
    KILN_ASSIGN_OR_RETURN(ExternalImage image, ExternalImage::Of(object));
    std::exchange(owned_.frames[region.buffer], std::move(image)).DeleteTexture();
    return absl::OkStatus();
  }
  const auto* buffer = std::get_if<GlBuffer>(&object);
  const GLuint name = buffer != nullptr ? buffer->name : std::get<GlTexture>(object).name;
  KILN_RETURN_IF_ERROR(CheckCallers(region, name));
  names_[region.buffer] = name;
  return absl::OkStatus();
}

absl::Status MemoryObjects::Admit(std::span<const Dispatch> dispatches) {
  for (const Region& region : callers_) {
    const auto binds_it = [&](const Dispatch& dispatch) {
      return std::ranges::count(dispatch.bindings, region.buffer, &Binding::buffer) > 0;
    };
    if (std::ranges::none_of(dispatches, binds_it)) continue;
    const absl::Status status = CheckCallers(region, names_[region.buffer]);
    if (!status.ok()) return Annotate(status, "a bound object has changed");
    if (buffers_[region.buffer].type == StorageType::kExternalTexture)
      KILN_RETURN_IF_ERROR(AdmitFrame(region.buffer));
  }
  return absl::OkStatus();
}

// Its check has left it bound to unit 0.
absl::Status MemoryObjects::AdmitFrame(uint32_t index) {
  const ExternalImage& frame = owned_.frames[index];
  read_images_[index] = &frame;
  if (!copier_.IsNeeded()) return absl::OkStatus();
  if (!owned_.own_images.contains(index)) KILN_RETURN_IF_ERROR(AllocateTexture(index));
  read_images_[index] = &owned_.own_images[index];
  return copier_.Copy(frame, names_[index], owned_);
}

void MemoryObjects::Bind(const Binding& binding) const {
  const GLuint name = names_[binding.buffer];
  if (binding.kind == Binding::Kind::kBlock) {
    api().glBindBufferBase(GL_SHADER_STORAGE_BUFFER, binding.point, name);
  } else if (binding.kind == Binding::Kind::kImage) {
    api().glBindImageTexture(binding.point, name, 0, GL_FALSE, 0, GL_WRITE_ONLY,
                             FormatOf(buffers_[binding.buffer]).internal);
  } else {
    api().glActiveTexture(GL_TEXTURE0 + binding.point);
    if (binding.kind == Binding::Kind::kExternal) {
      read_images_[binding.buffer]->Bind(binding.texel_size_uniform);
    } else {
      api().glBindTexture(GL_TEXTURE_2D, name);
    }
    api().glBindSampler(binding.point, sampler_);
  }
}

absl::Status MemoryObjects::Write(const Region& region, const void* bytes) const {
  const Buffer& buffer = buffers_[region.buffer];
  if (!buffer.is_image()) {
    api().glBindBuffer(GL_COPY_WRITE_BUFFER, names_[region.buffer]);
    api().glBufferSubData(GL_COPY_WRITE_BUFFER, static_cast<GLintptr>(region.offset),
                          static_cast<GLsizeiptr>(region.size), bytes);
    return TakeErrors("copy to the device");
  }
  SelectTexture(names_[region.buffer]);
  UseDensePixelsInCpuMemory();
  return ForEachRectangle(buffer, region, [&](const Rectangle& part) {
    api().glTexSubImage2D(GL_TEXTURE_2D, 0, 0, static_cast<GLint>(part.row),
                          static_cast<GLsizei>(part.width), static_cast<GLsizei>(part.height),
                          GL_RGBA, FormatOf(buffer).channel,
                          static_cast<const char*>(bytes) + part.offset);
    // A driver need not order this before reads through another texture of the same image.
    if (buffer.type == StorageType::kExternalTexture) api().glFinish();
    return TakeErrors("copy to a texture");
  });
}

absl::Status MemoryObjects::Read(const Region& region, void* bytes) {
  return buffers_[region.buffer].is_image() ? ReadTexture(region, bytes)
                                            : ReadBuffer(region, bytes);
}

// Goes through a staging buffer, because a driver may move a buffer that is mapped to host memory,
// where kernels are slow to reach it.
absl::Status MemoryObjects::ReadBuffer(const Region& region, void* bytes) {
  const auto size = static_cast<GLsizeiptr>(region.size);
  if (region.size > staging_size_)
    SizeBuffer(staging_, staging_size_ = region.size, GL_STREAM_READ);
  api().glBindBuffer(GL_COPY_READ_BUFFER, names_[region.buffer]);
  api().glBindBuffer(GL_COPY_WRITE_BUFFER, staging_);
  api().glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER,
                            static_cast<GLintptr>(region.offset), 0, size);
  const void* mapped = api().glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, size, GL_MAP_READ_BIT);
  if (mapped != nullptr) std::memcpy(bytes, mapped, region.size);
  const bool is_intact = mapped != nullptr && api().glUnmapBuffer(GL_COPY_WRITE_BUFFER) == GL_TRUE;
  KILN_RETURN_IF_ERROR(TakeErrors("copy from the device"));
  return is_intact ? absl::OkStatus() : absl::InternalError("the driver lost a buffer's contents");
}

// Only tools do this. It goes through a framebuffer, which for floats needs OpenGL ES 3.2 or
// GL_EXT_color_buffer_float, and gives halves as floats.
absl::Status MemoryObjects::ReadTexture(const Region& region, void* bytes) const {
  const Buffer& buffer = buffers_[region.buffer];
  const bool is_bytes = buffer.channel == DataType::kUint8;
  const int64_t channels = static_cast<int64_t>(region.size) / SizeOf(buffer.channel);
  Tensor pixels = Tensor::Zeros(is_bytes ? DataType::kUint8 : DataType::kFloat32, {channels});
  GLuint framebuffer = 0;
  api().glGenFramebuffers(1, &framebuffer);
  api().glBindFramebuffer(GL_READ_FRAMEBUFFER, framebuffer);
  api().glFramebufferTexture2D(GL_READ_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D,
                               names_[region.buffer], 0);
  UseDensePixelsInCpuMemory();
  const absl::Status status = ForEachRectangle(buffer, region, [&](const Rectangle& part) {
    api().glReadPixels(0, static_cast<GLint>(part.row), static_cast<GLsizei>(part.width),
                       static_cast<GLsizei>(part.height), GL_RGBA,
                       is_bytes ? GL_UNSIGNED_BYTE : GL_FLOAT,
                       &pixels.bytes[part.offset / SizeOf(buffer.channel) * SizeOf(pixels.type)]);
    return TakeErrors("copy from a texture");
  });
  api().glDeleteFramebuffers(1, &framebuffer);
  KILN_RETURN_IF_ERROR(status);
  return Convert(pixels.type, pixels.bytes.data(), buffer.channel, bytes, channels);
}

// OpenGL ES cannot clear a buffer, so the bytes come from the host, a piece at a time.
absl::Status MemoryObjects::Fill(const Region& region, uint8_t byte) const {
  constexpr uint64_t kLargestPiece = 1 << 20;
  const std::vector<uint8_t> piece(std::min(region.size, kLargestPiece), byte);
  for (uint64_t done = 0; done < region.size; done += piece.size()) {
    const uint64_t size = std::min<uint64_t>(piece.size(), region.size - done);
    KILN_RETURN_IF_ERROR(Write({region.buffer, region.offset + done, size}, piece.data()));
  }
  return absl::OkStatus();
}

}  // namespace kiln::gl
