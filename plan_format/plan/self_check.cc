#include "plan_format/plan/self_check.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "plan_format/device/flat_file.h"
#include "plan_format/plan/expected_output_table.h"
#include "plan_format/plan/kernel_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kSelfCheckIdentifier[] = "KCHK";
constexpr uint32_t kSeed = 1;

// For a check that gives no tolerance.
constexpr OutputTolerance kUsualTolerance = {.with_floats = 2e-3, .with_halves = 5e-2};

// `unit` lies in [0, 1).
double SeededValue(DataType type, double unit, double least_float) {
  if (IsFloat(type)) return least_float + (1 - least_float) * unit;
  if (type == DataType::kUint8) return std::floor(256 * unit);
  if (type == DataType::kInt8) return std::floor(256 * unit) - 128;
  return std::floor((type == DataType::kBool ? 2 : 4) * unit);
}

// That of an output without one of its own.
OutputTolerance SharedTolerance(double of_check, DataType type) {
  OutputTolerance tolerance = of_check > 0 ? OutputTolerance{of_check, of_check} : kUsualTolerance;
  if (IsFloat(type) || type == DataType::kInt8 || type == DataType::kUint8) return tolerance;
  return {std::max(tolerance.with_floats, kShareOfTies),
          std::max(tolerance.with_halves, kShareOfTies)};
}

std::string Encode(std::span<const Tensor> inputs, std::span<const ExpectedOutput> outputs,
                   double tolerance, const std::map<std::string, std::string>& others = {},
                   InputShapes shapes = InputShapes::kOfThePlan) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::GivenInput>> given;
  for (const Tensor& input : inputs) {
    given.push_back(fb::CreateGivenInputDirect(
        builder, &input.bytes, shapes == InputShapes::kRecorded ? &input.shape : nullptr));
  }
  std::vector<flatbuffers::Offset<fb::ExpectedOutput>> expected;
  for (const ExpectedOutput& output : outputs) expected.push_back(Pack(builder, output));
  std::vector<flatbuffers::Offset<fb::EntryPointCheck>> named;
  for (const auto& [name, check] : others) {
    const auto text = builder.CreateString(name);
    const auto bytes = builder.CreateVector(std::vector<uint8_t>(check.begin(), check.end()));
    named.push_back(fb::CreateEntryPointCheck(builder, text, bytes));
  }
  const auto root = fb::CreateSelfCheckDirect(builder, &given, &expected, tolerance,
                                              named.empty() ? nullptr : &named);
  return FinishFlatFile(builder, root, kSelfCheckIdentifier);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> SeededInputs(std::span<const IoDefinition> inputs,
                                                 double least_float) {
  std::mt19937 random(kSeed);
  std::vector<Tensor> tensors;
  for (const IoDefinition& input : inputs) {
    Tensor values = Tensor::Zeros(DataType::kFloat32, input.laid_out_shape());
    for (float& value : values.As<float>()) {
      const double unit = static_cast<double>(random()) * 0x1p-32;
      value = static_cast<float>(SeededValue(input.type, unit, least_float));
    }
    if (input.view) values = TensorOf(SampleView(*input.view));
    KILN_ASSIGN_OR_RETURN(tensors.emplace_back(), Convert(values, input.type));
  }
  return tensors;
}

std::string EncodeMeasuredCheck(std::span<const Tensor> inputs,
                                std::span<const ExpectedOutput> outputs) {
  // Libraries in the field that read only the check's tolerance must pass a right plan too.
  double shared = 0;
  for (const ExpectedOutput& output : outputs) {
    const bool is_sensitive = output.tolerance.with_floats > kUsualTolerance.with_floats &&
                              output.tolerance.with_floats != kShareOfTies;
    if (is_sensitive)
      shared = std::max({shared, output.tolerance.with_halves, kUsualTolerance.with_halves});
  }
  return Encode(inputs, outputs, shared);
}

absl::StatusOr<std::string> EncodeSelfCheck(std::span<const Tensor> inputs,
                                            std::span<const Tensor> outputs, double tolerance,
                                            InputShapes shapes) {
  std::vector<ExpectedOutput> expected;
  for (const Tensor& output : outputs) {
    expected.push_back(Summarize(output, ElementCount(output.shape)));
    expected.back().tolerance = {-1, -1};
  }
  return Encode(inputs, expected, tolerance, {}, shapes);
}

absl::StatusOr<std::string> JoinSelfChecks(std::string_view first,
                                           const std::map<std::string, std::string>& others) {
  if (others.empty()) return std::string(first);
  const FlatFile<fb::SelfCheck> flat(first, kSelfCheckIdentifier);
  if (flat.root() == nullptr) return ForeignCheckError();
  std::vector<Tensor> inputs;
  for (const fb::GivenInput* input : *flat.root()->inputs()) {
    inputs.push_back({.bytes = {input->bytes()->begin(), input->bytes()->end()}});
  }
  std::vector<ExpectedOutput> outputs;
  for (const fb::ExpectedOutput* output : *flat.root()->outputs()) {
    KILN_ASSIGN_OR_RETURN(outputs.emplace_back(), Unpack(*output));
  }
  return Encode(inputs, outputs, flat.root()->tolerance(), others);
}

std::optional<std::string> SelfCheckOf(std::string_view check, const std::string& entry_point) {
  const FlatFile<fb::SelfCheck> flat(check, kSelfCheckIdentifier);
  if (flat.root() == nullptr || flat.root()->other_entry_points() == nullptr) return std::nullopt;
  for (const fb::EntryPointCheck* other : *flat.root()->other_entry_points()) {
    if (other->name()->str() != entry_point) continue;
    return std::string(other->check()->begin(), other->check()->end());
  }
  return std::nullopt;
}

bool RefuseUncheckedEntryPoints(std::string_view check, Plan& plan) {
  if (IsKernelCheck(check)) return false;
  bool has_refused = false;
  for (EntryPoint& entry : plan.other_entry_points) {
    if (!entry.refusal.empty() || SelfCheckOf(check, entry.name)) continue;
    entry = {entry.name, "it has no self-check, so it cannot be proven"};
    has_refused = true;
  }
  return has_refused;
}

absl::StatusOr<std::vector<Tensor>> SelfCheckInputs(std::string_view check, const Plan& plan) {
  const FlatFile<fb::SelfCheck> flat(check, kSelfCheckIdentifier);
  if (flat.root() == nullptr) return ForeignCheckError();
  const auto& given = *flat.root()->inputs();
  if (given.size() == 0) return SeededInputs(plan.inputs, /*least_float=*/0);
  if (given.size() != plan.inputs.size()) return ForeignCheckError();
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& bytes = *given[i]->bytes();
    const IoDefinition& input = plan.inputs[i];
    Shape shape = input.laid_out_shape();
    if (const auto* own = given[i]->shape(); own != nullptr && !input.bounded_axes.empty()) {
      const Shape bounds = std::exchange(shape, Shape(own->begin(), own->end()));
      const auto fits = [](int64_t length, int64_t bound) {
        return length >= 0 && length <= bound;
      };
      if (!std::ranges::equal(shape, bounds, fits)) return ForeignCheckError();
    }
    if (bytes.size() != ElementCount(shape) * SizeOf(input.type)) return ForeignCheckError();
    tensors.push_back({input.type, shape, {bytes.begin(), bytes.end()}});
  }
  return tensors;
}

absl::Status JudgeSelfCheck(std::string_view check, const Plan& plan,
                            std::span<const Tensor> outputs) {
  const FlatFile<fb::SelfCheck> flat(check, kSelfCheckIdentifier);
  const fb::SelfCheck* table = flat.root();
  if (table == nullptr || table->outputs()->size() != outputs.size()) return ForeignCheckError();
  for (size_t i = 0; i < outputs.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(ExpectedOutput expected, Unpack(*table->outputs()->Get(i)));
    if (expected.tolerance.with_floats < 0)
      expected.tolerance = SharedTolerance(table->tolerance(), outputs[i].type);
    KILN_RETURN_IF_ERROR(Annotate(Judge(expected, outputs[i], plan.precision),
                                  absl::StrCat("output ", i, " fails the self-check")));
  }
  return absl::OkStatus();
}

}  // namespace kiln
