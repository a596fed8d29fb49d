#include "tests/conformance/deviations.h"

#include <array>
#include <string>

#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/support/files.h"

namespace kiln::conformance {
namespace {

struct Deviation {
  const char* name;
  // Tells the releases of a case apart, so that a corrected one must pass.
  int64_t opset;
  const char* reason;
};

constexpr char kFractionalExtent[] =
    "the case aligns corners to a fractional extent; later releases and ONNX Runtime use the "
    "result's";

constexpr auto kDeviations = std::to_array<Deviation>({
    {"test_resize_downsample_scales_cubic_align_corners", 13, kFractionalExtent},
    {"test_resize_downsample_scales_linear_align_corners", 13, kFractionalExtent},
    {"test_maxunpool_export_with_output_shape", 11,
     "the case's indices ignore output_shape; later releases and ONNX Runtime count in it"},
    {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True", 22,
     "the case counts cells past the padding; ONNX Runtime does not"},
    {"test_log1p_near_negative_one_float64", 29, "the input is -1 once narrowed to float32"},
});

int64_t OpsetOf(const std::filesystem::path& folder) {
  onnx::ModelProto model;
  model.ParseFromString(ReadFile(folder / "model.onnx").value_or(""));
  return model.opset_import().empty() ? 0 : model.opset_import(0).version();
}

}  // namespace

const char* FindDeviation(const std::filesystem::path& folder) {
  for (const Deviation& deviation : kDeviations) {
    if (folder.filename() == deviation.name && OpsetOf(folder) == deviation.opset) {
      return deviation.reason;
    }
  }
  return nullptr;
}

}  // namespace kiln::conformance
