#include "plan_format/protocol/messages.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kConservativeTarget[] = "conservative";

// The fields of DeviceClass, with defaults for all others.
GpuInfo FieldsOfClass(const GpuInfo& gpu) {
  const GpuLimits& limits = gpu.limits;
  return {.backend = gpu.backend,
          .vendor = gpu.vendor,
          .name = gpu.name,
          .is_cpu = gpu.is_cpu,
          .compute_units = gpu.compute_units,
          .preferred_group_multiple = gpu.preferred_group_multiple,
          .limits = {.group_size = limits.group_size,
                     .shared_bytes = limits.shared_bytes,
                     .bindings = limits.bindings,
                     .buffer_bytes = limits.buffer_bytes,
                     .groups_per_axis = limits.groups_per_axis,
                     .loop_iterations = limits.loop_iterations,
                     .read_images = limits.read_images,
                     .written_images = limits.written_images,
                     .texture_side = limits.texture_side,
                     .image_buffer_texels = limits.image_buffer_texels},
          .has_half_arithmetic = gpu.has_half_arithmetic};
}

// A field that GpuInfo gains separates plans from here, and leaves the class and its records alone.
std::string PlanTarget(const GpuInfo& gpu) {
  GpuInfo target = gpu;
  target.driver.clear();
  // The encoding leaves out defaults, so this too outlasts a new field.
  return target == FieldsOfClass(gpu) ? DeviceClass(gpu) : Digest::Of(EncodeGpuInfo(target)).Hex();
}

}  // namespace

std::string CanonicalForm(const PlanOptions& options) {
  return CanonicalForm(options.inference) +
         CanonicalForm(SignatureOptions{options.input_shapes, options.outputs});
}

PlanOptions OptionsOfResults(PlanOptions options) {
  options.inference = {.input_formats = options.inference.input_formats,
                       .output_formats = options.inference.output_formats,
                       .signatures = options.inference.signatures,
                       .context = options.inference.context,
                       .cache = options.inference.cache};
  return options;
}

Digest RequestKey(const PlanQuery& query) {
  return Digest::OfFields({query.model.Hex(), PlanTarget(query.gpu), CanonicalForm(query.options),
                           std::to_string(kPlainPlanFormat)});
}

std::vector<std::string> KeysThatServe(PlanQuery query) {
  std::vector keys = {RequestKey(query).Hex()};
  if (std::exchange(query.gpu.features, {}) != GpuFeatures())
    keys.push_back(RequestKey(query).Hex());
  return keys;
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
                             .output_formats = wanted.output_formats,
                             .signatures = wanted.signatures,
                             .context = wanted.context,
                             .cache = wanted.cache};
  return plain;
}

bool IsConservative(const GpuInfo& target) {
  return target.vendor.empty() && target.name == kConservativeTarget;
}

absl::StatusOr<PlanManifest> PlanManifest::Of(std::string_view file, const Digest& digest) {
  KILN_ASSIGN_OR_RETURN(std::vector<FileSegment> segments, ListSegments(file));
  KILN_ASSIGN_OR_RETURN(std::vector<Feature> features, ListFeatures(file));
  return PlanManifest{digest, std::move(segments), std::move(features)};
}

}  // namespace kiln
