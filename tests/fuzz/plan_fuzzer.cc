#include <cstdint>
#include <string>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/verifier.h"
#include "tests/fuzz/require.h"

namespace kiln {
namespace {

void FuzzPlan(std::string file) {
  // Without a right hash, no mutation of the head would get past the first check.
  ResealPlanHead(file);
  const auto segments = ListSegments(file);
  const absl::StatusOr<Plan> plan = DecodePlan(file);
  if (!plan.ok()) return;
  Require(segments.ok(), "a valid plan has segments", segments.status());
  Require(CheckPlanFits(*plan, plan->target).ok(), "a valid plan fits its target");
  const std::string encoded = EncodePlan(*plan);
  const absl::StatusOr<Plan> again = DecodePlan(encoded);
  Require(again.ok() && *again == *plan, "a valid plan round-trips", again.status());
}

void FuzzGpuInfo(const std::string& bytes) {
  const absl::StatusOr<GpuInfo> gpu = DecodeGpuInfo(bytes);
  if (!gpu.ok()) return;
  const absl::StatusOr<GpuInfo> again = DecodeGpuInfo(EncodeGpuInfo(*gpu));
  Require(again.ok() && *again == *gpu, "a valid GpuInfo round-trips", again.status());
}

}  // namespace
}  // namespace kiln

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  kiln::FuzzPlan(bytes);
  kiln::FuzzGpuInfo(bytes);
  return 0;
}
