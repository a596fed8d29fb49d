#include "client/cli/io/image.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "client/cli/io/exif.h"
#include "client/cli/io/permute.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int64_t kMostPixels = int64_t{1} << 27;
constexpr int64_t kDynamic = -1;

bool IsJpeg(std::string_view file) { return file.starts_with("\xff\xd8\xff"); }

struct Layout {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool channels_first = false;
};

std::optional<Layout> FindLayout(Shape shape) {
  if (shape.size() == 4 && (shape[0] == 1 || shape[0] == kDynamic)) shape.erase(shape.begin());
  if (shape.size() != 3) return std::nullopt;
  for (const int64_t channels : {3, 1, 4}) {
    if (shape[2] == channels) return Layout{shape[0], shape[1], channels, false};
    if (shape[0] == channels) return Layout{shape[1], shape[2], channels, true};
  }
  return std::nullopt;
}

absl::Status CheckPixelCount(int64_t height, int64_t width) {
  if (height > 0 && width > 0 && height <= kMostPixels / width) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a picture has from 1 to ", kMostPixels,
                                                 " pixels, not ", width, " by ", height));
}

absl::Status DecoderError() {
  const char* reason = stbi_failure_reason();
  return absl::InvalidArgumentError(
      absl::StrCat("damaged or unsupported picture: ", reason && *reason ? reason : "truncated"));
}

// The pictures below are uint16 [height, width, channels], whatever the file's depth.
absl::StatusOr<Tensor> DecodePixels(std::string_view file, int channels) {
  if (file.size() > INT_MAX) return absl::InvalidArgumentError("the picture's file exceeds 2 GiB");
  const auto* data = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  if (!stbi_info_from_memory(data, size, &width, &height, nullptr)) return DecoderError();
  KILN_RETURN_IF_ERROR(CheckPixelCount(height, width));

  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> pixels(
      stbi_load_16_from_memory(data, size, &width, &height, nullptr, channels), stbi_image_free);
  if (!pixels) return DecoderError();
  Tensor picture = Tensor::Zeros(DataType::kUint16, {height, width, channels});
  std::copy_n(pixels.get(), ElementCount(picture.shape), picture.As<uint16_t>().begin());
  return picture;
}

// Reverses each run of `count` blocks of `block_bytes` bytes.
void ReverseBlocks(std::vector<uint8_t>& bytes, int64_t count, int64_t block_bytes) {
  for (auto run = bytes.begin(); run != bytes.end(); run += count * block_bytes) {
    for (int64_t i = 0; i < count / 2; ++i) {
      const auto block = run + i * block_bytes;
      std::swap_ranges(block, block + block_bytes, run + (count - 1 - i) * block_bytes);
    }
  }
}

Tensor TurnUpright(Tensor picture, Orientation orientation) {
  const Shape& shape = picture.shape;
  const int64_t pixel_bytes = shape[2] * SizeOf(picture.type);
  if (orientation.flip_columns) ReverseBlocks(picture.bytes, shape[1], pixel_bytes);
  if (orientation.flip_rows) ReverseBlocks(picture.bytes, shape[0], shape[1] * pixel_bytes);
  if (orientation.transpose) return Permute(picture, {1, 0, 2});
  return picture;
}

// Bilinear, widened when shrinking so that every source pixel counts.
absl::StatusOr<Tensor> Resize(Tensor picture, int64_t height, int64_t width) {
  KILN_RETURN_IF_ERROR(CheckPixelCount(height, width));
  const Shape& from = picture.shape;
  if (from[0] == height && from[1] == width) return picture;
  Tensor result = Tensor::Zeros(DataType::kUint16, {height, width, from[2]});
  if (!stbir_resize_uint16_generic(picture.As<uint16_t>().data(), from[1], from[0], 0,
                                   result.As<uint16_t>().data(), width, height, 0, from[2],
                                   STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                   STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr)) {
    return absl::ResourceExhaustedError("not enough memory to resize the picture");
  }
  return result;
}

// The values of black and white.
struct SampleRange {
  double low, high;
};

SampleRange RangeOf(DataType type) {
  if (IsFloat(type) || type == DataType::kBool) return {0, 1};
  if (type == DataType::kInt8) return {INT8_MIN, INT8_MAX};
  // Quantisation to 16 bits has its zero point at 0.
  if (type == DataType::kInt16) return {0, INT16_MAX};
  if (type == DataType::kUint16) return {0, UINT16_MAX};
  // Nothing is quantised to wider types: a model that takes them takes bytes.
  return {0, UINT8_MAX};
}

// Maps the sample range of one type onto that of another. NaN is black.
absl::StatusOr<Tensor> Rescale(const Tensor& tensor, SampleRange from, DataType type) {
  const SampleRange to = RangeOf(type);
  KILN_ASSIGN_OR_RETURN(Tensor samples, Convert(tensor, DataType::kFloat64));
  for (double& sample : samples.As<double>()) {
    const double level = std::fmin(std::fmax((sample - from.low) / (from.high - from.low), 0), 1);
    sample = to.low + level * (to.high - to.low);
    if (!IsFloat(type)) sample = std::round(sample);
  }
  return Convert(samples, type);
}

// Takes and returns [height, width, channels].
absl::StatusOr<Tensor> Normalize(const Tensor& picture, const Normalization& normalization) {
  if (!IsFloat(picture.type)) {
    return absl::InvalidArgumentError(
        absl::StrCat("only floats can be normalised, not ", Name(picture.type)));
  }
  const auto& [mean, deviation] = normalization;
  const int64_t channels = picture.shape[2];
  for (const size_t count : {mean.size(), deviation.size()}) {
    if (count != 1 && count != channels) {
      return absl::InvalidArgumentError(
          absl::StrCat(count, " means or deviations are given for ", channels, " channels"));
    }
  }
  KILN_ASSIGN_OR_RETURN(Tensor result, Convert(picture, DataType::kFloat64));
  const std::span<double> samples = result.As<double>();
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] = (samples[i] - mean[i % mean.size()]) / deviation[i % deviation.size()];
  }
  return Convert(result, picture.type);
}

}  // namespace

bool LooksLikeImage(std::string_view file) { return IsJpeg(file) || file.starts_with("\x89PNG"); }

absl::StatusOr<Tensor> DecodeImage(std::string_view file, DataType type, const Shape& shape,
                                   const Normalization& normalization) {
  const std::optional<Layout> layout = FindLayout(shape);
  if (!layout) {
    return absl::InvalidArgumentError(
        absl::StrCat("a picture cannot fill the shape ", ToString(shape),
                     ", which is neither [1, H, W, C] nor [1, C, H, W] with C of 1, 3 or 4"));
  }
  KILN_ASSIGN_OR_RETURN(Tensor picture, DecodePixels(file, layout->channels));
  picture = TurnUpright(std::move(picture), ReadOrientation(file));
  const int64_t height = layout->height == kDynamic ? picture.shape[0] : layout->height;
  const int64_t width = layout->width == kDynamic ? picture.shape[1] : layout->width;
  KILN_ASSIGN_OR_RETURN(picture, Resize(std::move(picture), height, width));
  KILN_ASSIGN_OR_RETURN(picture, Rescale(picture, {0, UINT16_MAX}, type));
  if (normalization != Normalization{}) {
    KILN_ASSIGN_OR_RETURN(picture, Normalize(picture, normalization));
  }
  if (layout->channels_first) picture = Permute(picture, {2, 0, 1});
  if (shape.size() == 4) picture.shape.insert(picture.shape.begin(), 1);
  return picture;
}

bool IsImageShape(const Shape& shape) {
  const std::optional<Layout> layout = FindLayout(shape);
  return layout && layout->height > 1 && layout->width > 1;
}

absl::StatusOr<std::string> EncodePng(const Tensor& tensor) {
  const std::optional<Layout> layout = FindLayout(tensor.shape);
  if (!layout || !IsImageShape(tensor.shape)) {
    return absl::InvalidArgumentError(ToString(tensor.shape) + " is not the shape of a picture");
  }
  KILN_RETURN_IF_ERROR(CheckPixelCount(layout->height, layout->width));
  KILN_ASSIGN_OR_RETURN(Tensor picture, Rescale(tensor, RangeOf(tensor.type), DataType::kUint8));
  if (layout->channels_first) {
    picture.shape = {layout->channels, layout->height, layout->width};
    picture = Permute(picture, {1, 2, 0});
  }
  std::string file;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  };
  if (!stbi_write_png_to_func(append, &file, layout->width, layout->height, layout->channels,
                              picture.bytes.data(), 0)) {
    return absl::ResourceExhaustedError("not enough memory to encode the picture");
  }
  return file;
}

}  // namespace kiln
