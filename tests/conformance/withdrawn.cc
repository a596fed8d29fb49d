#include "tests/conformance/withdrawn.h"

#include <algorithm>
#include <array>
#include <string>

#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/support/files.h"

namespace kiln::conformance {
namespace {

struct Release {
  const char* name;
  // Tells the releases of a case apart.
  int64_t opset;
};

// docs/operators.md says what was wrong with each.
constexpr auto kWithdrawn = std::to_array<Release>({
    {"test_resize_downsample_scales_cubic_align_corners", 13},
    {"test_resize_downsample_scales_linear_align_corners", 13},
    {"test_maxunpool_export_with_output_shape", 11},
});

int64_t OpsetOf(const std::filesystem::path& folder) {
  onnx::ModelProto model;
  model.ParseFromString(ReadFile(folder / "model.onnx").value_or(""));
  return model.opset_import().empty() ? 0 : model.opset_import(0).version();
}

}  // namespace

bool WasWithdrawn(const std::filesystem::path& folder) {
  return std::ranges::any_of(kWithdrawn, [&](const Release& release) {
    return folder.filename() == release.name && OpsetOf(folder) == release.opset;
  });
}

}  // namespace kiln::conformance
