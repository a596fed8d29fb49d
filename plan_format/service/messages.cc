#include "plan_format/service/messages.h"

#include "absl/strings/str_join.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kConservativeTarget[] = "conservative";

}  // namespace

std::string CanonicalForm(const PlanOptions& options) {
  std::string form = CanonicalForm(options.inference);
  for (const auto& [name, shape] : options.input_shapes) {
    absl::StrAppend(&form, " shape ", name.size(), ":", name, "=", absl::StrJoin(shape, ","));
  }
  for (const std::string& name : options.outputs) {
    absl::StrAppend(&form, " output ", name.size(), ":", name);
  }
  return form;
}

PlanOptions OptionsOfResults(PlanOptions options) {
  options.inference = {.input_formats = options.inference.input_formats,
                       .output_formats = options.inference.output_formats};
  return options;
}

Digest RequestKey(const PlanQuery& query) {
  return Digest::OfFields({query.model.Hex(), DeviceClass(query.gpu), CanonicalForm(query.options),
                           std::to_string(kPlanFormatVersion)});
}

PlanQuery ConservativeQuery(const PlanQuery& query) {
  const InferenceOptions& wanted = query.options.inference;
  PlanQuery plain = query;
  plain.gpu = {.backend = query.gpu.backend,
               .name = kConservativeTarget,
               .limits = {.group_size = 32,
                          .shared_bytes = 4096,
                          .loop_iterations = query.gpu.limits.loop_iterations}};
  plain.options.inference = {.precision = Precision::kF32,
                             .storage = StorageType::kBuffer,
                             .usage = Usage::kFastSingleAnswer,
                             .input_formats = wanted.input_formats,
                             .output_formats = wanted.output_formats};
  return plain;
}

bool IsConservative(const GpuInfo& target) {
  return target.vendor.empty() && target.name == kConservativeTarget;
}

absl::StatusOr<PlanManifest> PlanManifest::Of(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(std::vector<FileSegment> segments, ListSegments(file));
  return PlanManifest{Digest::Of(file), std::move(segments)};
}

}  // namespace kiln
