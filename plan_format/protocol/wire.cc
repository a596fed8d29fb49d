#include "plan_format/protocol/wire.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "plan_format/device/gpu_info_json.h"

namespace kiln {
namespace {

// An enumeration has the same numbers on both sides.
template <typename Enum>
absl::StatusOr<Enum> EnumFromWire(const char* what, int number, Enum last) {
  if (number >= 0 && number <= static_cast<int>(last)) return static_cast<Enum>(number);
  return absl::InvalidArgumentError(absl::StrCat("unknown ", what, " ", number));
}

using WireFormats = google::protobuf::RepeatedPtrField<v1::IoFormat>;

void FormatsToWire(const std::map<std::string, IoFormat>& formats, WireFormats& wire) {
  for (const auto& [tensor, format] : formats) {
    v1::IoFormat& entry = *wire.Add();
    entry.set_tensor(tensor);
    entry.set_format(ToString(format));
  }
}

absl::Status FormatsFromWire(const WireFormats& wire, std::map<std::string, IoFormat>& formats) {
  for (const v1::IoFormat& entry : wire) {
    KILN_ASSIGN_OR_RETURN(formats[entry.tensor()], ParseIoFormat(entry.format()));
  }
  return absl::OkStatus();
}

// These two take the options of a plan or of a signature.
void GraphChoiceToWire(const auto& options, auto& wire) {
  for (const auto& [input, shape] : options.input_shapes) {
    v1::InputShape& entry = *wire.add_input_shapes();
    entry.set_input(input);
    entry.mutable_shape()->Add(shape.begin(), shape.end());
  }
  wire.mutable_outputs()->Add(options.outputs.begin(), options.outputs.end());
}

absl::Status GraphChoiceFromWire(const auto& wire, auto& options) {
  // The library for apps has no reflection, and reads only the options that it wrote itself.
  if constexpr (requires { wire.GetReflection(); }) {
    if (!wire.GetReflection()->GetUnknownFields(wire).empty()) {
      return absl::UnimplementedError("the request has an option that this server is too old for");
    }
  }
  options.outputs = {wire.outputs().begin(), wire.outputs().end()};
  for (const v1::InputShape& entry : wire.input_shapes()) {
    options.input_shapes[entry.input()] = {entry.shape().begin(), entry.shape().end()};
  }
  return absl::OkStatus();
}

std::vector<Feature> FeaturesFromWire(const v1::Offer& wire) {
  std::vector<Feature> features;
  for (const v1::Feature& entry : wire.features())
    features.push_back({entry.name(), entry.library()});
  return features;
}

v1::PlanOptions InferenceToWire(const InferenceOptions& options) {
  v1::PlanOptions wire;
  if (options.precision) wire.set_precision(static_cast<v1::Precision>(*options.precision));
  if (options.storage) wire.set_storage(static_cast<v1::StorageType>(*options.storage));
  wire.set_usage(static_cast<v1::Usage>(options.usage));
  wire.set_context(options.context);
  wire.set_cache(static_cast<v1::CacheType>(options.cache));
  for (const Priority priority : options.priorities) {
    wire.add_priorities(static_cast<v1::Priority>(priority));
  }
  FormatsToWire(options.input_formats, *wire.mutable_input_formats());
  FormatsToWire(options.output_formats, *wire.mutable_output_formats());
  for (const auto& [name, signature] : options.signatures) {
    v1::SignatureOptions& entry = *wire.add_signatures();
    entry.set_name(name);
    GraphChoiceToWire(signature, entry);
    FormatsToWire(signature.input_formats, *entry.mutable_input_formats());
    FormatsToWire(signature.output_formats, *entry.mutable_output_formats());
  }
  return wire;
}

absl::StatusOr<InferenceOptions> InferenceFromWire(const v1::PlanOptions& wire) {
  InferenceOptions options;
  if (wire.has_precision()) {
    KILN_ASSIGN_OR_RETURN(options.precision,
                          EnumFromWire("precision", wire.precision(), Precision::kF16Fast));
  }
  if (wire.has_storage()) {
    KILN_ASSIGN_OR_RETURN(options.storage,
                          EnumFromWire("storage type", wire.storage(), StorageType::kTexture));
  }
  KILN_ASSIGN_OR_RETURN(options.usage,
                        EnumFromWire("usage", wire.usage(), Usage::kFastSingleAnswer));
  options.context = wire.context();
  KILN_ASSIGN_OR_RETURN(options.cache, EnumFromWire("cache type", wire.cache(), CacheType::kF32));
  if (wire.priorities_size() > std::ssize(options.priorities)) {
    return absl::InvalidArgumentError("there are at most three priorities");
  }
  for (int i = 0; i < wire.priorities_size(); ++i) {
    KILN_ASSIGN_OR_RETURN(options.priorities[i],
                          EnumFromWire("priority", wire.priorities(i), Priority::kMemory));
  }
  KILN_RETURN_IF_ERROR(FormatsFromWire(wire.input_formats(), options.input_formats));
  KILN_RETURN_IF_ERROR(FormatsFromWire(wire.output_formats(), options.output_formats));
  for (const v1::SignatureOptions& entry : wire.signatures()) {
    SignatureOptions& signature = options.signatures[entry.name()];
    KILN_RETURN_IF_ERROR(GraphChoiceFromWire(entry, signature));
    KILN_RETURN_IF_ERROR(FormatsFromWire(entry.input_formats(), signature.input_formats));
    KILN_RETURN_IF_ERROR(FormatsFromWire(entry.output_formats(), signature.output_formats));
  }
  KILN_RETURN_IF_ERROR(Validate(options));
  return options;
}

}  // namespace

v1::PlanOptions ToWire(const PlanOptions& options) {
  v1::PlanOptions wire = InferenceToWire(options.inference);
  GraphChoiceToWire(options, wire);
  return wire;
}

absl::StatusOr<PlanOptions> FromWire(const v1::PlanOptions& wire) {
  PlanOptions options;
  KILN_RETURN_IF_ERROR(GraphChoiceFromWire(wire, options));
  KILN_ASSIGN_OR_RETURN(options.inference, InferenceFromWire(wire));
  return options;
}

v1::PlanQuery ToWire(const PlanQuery& query) {
  v1::PlanQuery wire;
  wire.set_model(query.model.Hex());
  wire.set_gpu_info(EncodeGpuInfo(query.gpu));
  *wire.mutable_options() = ToWire(query.options);
  wire.add_plan_formats(kPlainPlanFormat);
  wire.add_plan_formats(kPlanFormatWithFeatures);
  for (const std::string& feature : RunnableFeatures()) wire.add_features(feature);
  return wire;
}

absl::StatusOr<PlanQuery> FromWire(const v1::PlanQuery& wire) {
  if (std::ranges::count(wire.plan_formats(), kPlainPlanFormat) == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("the client reads plan formats [", absl::StrJoin(wire.plan_formats(), ", "),
                     "], but the server writes format ", kPlainPlanFormat));
  }
  PlanQuery query;
  KILN_ASSIGN_OR_RETURN(query.model, Digest::FromHex(wire.model()));
  KILN_ASSIGN_OR_RETURN(query.gpu, wire.has_gpu_json() ? GpuInfoFromJson(wire.gpu_json())
                                                       : DecodeGpuInfo(wire.gpu_info()));
  KILN_ASSIGN_OR_RETURN(query.options, FromWire(wire.options()));
  return query;
}

v1::DeclaredInput ToWire(const DeclaredInput& input) {
  v1::DeclaredInput wire;
  wire.set_name(input.name);
  wire.set_type(static_cast<uint32_t>(input.type));
  wire.mutable_shape()->Add(input.shape.begin(), input.shape.end());
  return wire;
}

absl::StatusOr<DeclaredInput> FromWire(const v1::DeclaredInput& wire) {
  if (wire.type() > static_cast<uint32_t>(DataType::kBool)) {
    return absl::InvalidArgumentError(absl::StrCat("unknown data type ", wire.type()));
  }
  return DeclaredInput{
      wire.name(), static_cast<DataType>(wire.type()), {wire.shape().begin(), wire.shape().end()}};
}

v1::DeclaredSignature ToWire(const DeclaredSignature& signature) {
  v1::DeclaredSignature wire;
  wire.set_name(signature.name);
  ListToWire(signature.inputs, wire.mutable_inputs());
  return wire;
}

absl::StatusOr<DeclaredSignature> FromWire(const v1::DeclaredSignature& wire) {
  KILN_ASSIGN_OR_RETURN(auto inputs, ListFromWire<DeclaredInput>(wire.inputs()));
  return DeclaredSignature{wire.name(), std::move(inputs)};
}

absl::Status CheckFeatures(const v1::Offer& offer, const v1::PlanQuery& query) {
  const std::vector<std::string> present(query.features().begin(), query.features().end());
  return CheckFeatures(FeaturesFromWire(offer), present);
}

v1::Offer ToWire(const PlanManifest& manifest) {
  v1::Offer wire;
  wire.set_plan(manifest.digest.Hex());
  for (const FileSegment& segment : manifest.segments) {
    v1::Segment& entry = *wire.add_segments();
    entry.set_offset(segment.offset);
    entry.set_size(segment.size);
    entry.set_digest(segment.digest.Hex());
  }
  for (const Feature& feature : manifest.features) {
    v1::Feature& entry = *wire.add_features();
    entry.set_name(feature.name);
    entry.set_library(feature.library);
  }
  return wire;
}

absl::StatusOr<PlanManifest> FromWire(const v1::Offer& wire) {
  PlanManifest manifest = {.features = FeaturesFromWire(wire)};
  KILN_ASSIGN_OR_RETURN(manifest.digest, Digest::FromHex(wire.plan()));
  for (const v1::Segment& entry : wire.segments()) {
    if (entry.offset() < manifest.size() || entry.offset() > kMaxFileBytes ||
        entry.size() > kMaxFileBytes - entry.offset()) {
      return absl::DataLossError("the plan's segments overlap or reach past 10 GiB");
    }
    KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(entry.digest()));
    manifest.segments.push_back({entry.offset(), entry.size(), digest});
  }
  return manifest;
}

v1::Proposal ToWire(const TuningTask& proposal) {
  v1::Proposal wire;
  wire.set_key(proposal.key);
  wire.set_description(proposal.description);
  wire.set_estimated_us(proposal.estimated_us);
  wire.mutable_configs()->Add(proposal.configs.begin(), proposal.configs.end());
  wire.set_whole_plans(proposal.whole_plans);
  return wire;
}

absl::StatusOr<TuningTask> FromWire(const v1::Proposal& wire) {
  if (wire.configs().empty()) return absl::InvalidArgumentError("a proposal has no configs");
  return TuningTask{wire.key(),
                    wire.description(),
                    wire.estimated_us(),
                    {wire.configs().begin(), wire.configs().end()},
                    wire.whole_plans()};
}

v1::Measurement ToWire(const Measurement& measurement) {
  v1::Measurement wire;
  wire.set_config(measurement.config);
  wire.set_failure(measurement.failure);
  wire.set_time_us(measurement.time_us);
  wire.set_build_ms(measurement.build_ms);
  wire.set_noise(measurement.noise);
  return wire;
}

absl::StatusOr<Measurement> FromWire(const v1::Measurement& wire) {
  return Measurement{wire.config(), wire.failure(), wire.time_us(), wire.build_ms(), wire.noise()};
}

v1::ConfirmRequest ToWire(const PlanComparison& comparison) {
  v1::ConfirmRequest wire;
  wire.set_current(comparison.current.Hex());
  wire.set_candidate(comparison.candidate.Hex());
  wire.set_correct(comparison.correct);
  wire.set_current_us(comparison.current_us);
  wire.set_candidate_us(comparison.candidate_us);
  wire.set_noise(comparison.noise);
  wire.set_current_is_wrong(comparison.current_is_wrong);
  return wire;
}

absl::StatusOr<PlanComparison> FromWire(const v1::ConfirmRequest& wire) {
  KILN_ASSIGN_OR_RETURN(const Digest current, Digest::FromHex(wire.current()));
  KILN_ASSIGN_OR_RETURN(const Digest candidate, Digest::FromHex(wire.candidate()));
  return PlanComparison{current,
                        candidate,
                        wire.correct(),
                        wire.current_us(),
                        wire.candidate_us(),
                        wire.noise(),
                        wire.current_is_wrong()};
}

}  // namespace kiln
