#include "tests/fuzz/fuzz_compiler.h"

#include <numeric>

#include "compiler/compiler.h"
#include "compiler/import/import.h"
#include "plan_format/plan/plan_file.h"
#include "tests/fuzz/require.h"

namespace kiln {
namespace {

GpuInfo LargeGpu() {
  return {.backend = Backend::kOpenCl,
          .compute_units = 132,
          .preferred_group_multiple = 32,
          .limits = {.group_size = 1024,
                     .shared_bytes = 48 << 10,
                     .bindings = 64,
                     .buffer_bytes = kLargestBuffer}};
}

GpuInfo SmallestGpu() {
  return {.backend = Backend::kOpenGl, .limits = {.loop_iterations = 65535}};
}

}  // namespace

void FuzzCompiler(std::string_view model) {
  ListModelInputs(model).IgnoreError();
  ListModelOutputs(model).IgnoreError();
  const unsigned choice = std::accumulate(model.begin(), model.end(), 0U);
  const absl::StatusOr<std::string> file =
      Compile(model, (choice & 1) == 0 ? LargeGpu() : SmallestGpu(),
              {.inference = {(choice & 2) == 0 ? Precision::kF32 : Precision::kF16Fast,
                             (choice & 4) == 0 ? StorageType::kBuffer : StorageType::kTexture}});
  Require(!absl::IsInternal(file.status()), "no model causes an internal error", file.status());
  if (!file.ok()) return;
  const absl::Status verified = DecodePlan(*file).status();
  Require(verified.ok(), "the compiler makes valid plans", verified);
}

}  // namespace kiln
