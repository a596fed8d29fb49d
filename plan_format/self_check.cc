#include "plan_format/self_check.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "plan_format/companions_generated.h"
#include "plan_format/flat_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kIdentifier[] = "KCHK";
constexpr uint32_t kSeed = 1;
constexpr size_t kSamplesPerOutput = 512;

constexpr double kFloatTolerance = 2e-3;
constexpr double kHalfTolerance = 5e-2;
// A float output whose norm is below this is judged as if it had this norm.
constexpr double kLeastNorm = 1e-3;
// Near a tie, rounding decides an index or a comparison.
constexpr double kShareOfTies = 0.02;

// `unit` lies in [0, 1).
double SeededValue(DataType type, double unit, double least_float) {
  if (IsFloat(type)) return least_float + (1 - least_float) * unit;
  if (type == DataType::kUint8) return std::floor(256 * unit);
  if (type == DataType::kInt8) return std::floor(256 * unit) - 128;
  return std::floor((type == DataType::kBool ? 2 : 4) * unit);
}

double NormOf(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum);
}

// One position from each of `count` equal stretches. No API defines what follows from a NaN.
flatbuffers::Offset<fb::ExpectedOutput> Sample(flatbuffers::FlatBufferBuilder& builder,
                                               std::span<const double> all, size_t count) {
  std::mt19937 random(kSeed);
  std::vector<uint32_t> positions;
  std::vector<double> values;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * all.size() / count;
    const size_t position = first + random() % ((i + 1) * all.size() / count - first);
    if (!std::isfinite(all[position])) continue;
    positions.push_back(position);
    values.push_back(all[position]);
  }
  const double norm = NormOf(all);
  return fb::CreateExpectedOutputDirect(builder, &positions, &values,
                                        std::isfinite(norm) ? norm : -1);
}

absl::Status Mismatch() {
  return absl::InvalidArgumentError("the self-check is damaged or belongs to another model");
}

absl::Status JudgeOutput(const fb::ExpectedOutput& expected, const Tensor& output,
                         double tolerance) {
  KILN_ASSIGN_OR_RETURN(const Tensor wide, Convert(output, DataType::kFloat64));
  const std::span<const double> all = wide.As<double>();
  const std::vector<double> wanted(expected.values()->begin(), expected.values()->end());
  if (expected.positions()->size() != wanted.size()) return Mismatch();
  const bool is_quantised = output.type == DataType::kInt8 || output.type == DataType::kUint8;
  std::vector<double> errors;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const uint32_t position = expected.positions()->Get(i);
    if (position >= all.size()) return Mismatch();
    const double difference = std::fabs(all[position] - wanted[i]);
    errors.push_back(is_quantised ? std::max(difference - 1, 0.0) : difference);
  }

  const auto count = static_cast<double>(std::max<size_t>(wanted.size(), 1));
  double error = 0;
  if (is_quantised) {
    error = NormOf(errors) / (128 * std::sqrt(count));
  } else if (IsFloat(output.type)) {
    // A sparse output may have little but zeros among its samples.
    const double typical = expected.norm() * std::sqrt(count / static_cast<double>(all.size()));
    error = NormOf(errors) / std::max({kLeastNorm, NormOf(wanted), typical});
    if (expected.norm() >= 0 && error <= tolerance) {
      error = std::fabs(NormOf(all) - expected.norm()) / std::max(expected.norm(), kLeastNorm);
    }
  } else {
    error = static_cast<double>(std::ranges::count_if(errors, std::identity())) / count;
    tolerance = std::max(tolerance, kShareOfTies);
  }
  if (error <= tolerance) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("its error is ", error, ", and may be ", tolerance));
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
    KILN_ASSIGN_OR_RETURN(tensors.emplace_back(), Convert(values, input.type));
  }
  return tensors;
}

absl::StatusOr<std::string> EncodeSelfCheck(std::span<const Tensor> inputs,
                                            std::span<const Tensor> outputs, double tolerance) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::GivenInput>> given;
  for (const Tensor& input : inputs) {
    given.push_back(fb::CreateGivenInputDirect(builder, &input.bytes));
  }
  std::vector<flatbuffers::Offset<fb::ExpectedOutput>> expected;
  for (const Tensor& output : outputs) {
    KILN_ASSIGN_OR_RETURN(const Tensor wide, Convert(output, DataType::kFloat64));
    const std::span<const double> all = wide.As<double>();
    expected.push_back(Sample(
        builder, all, inputs.empty() ? std::min(all.size(), kSamplesPerOutput) : all.size()));
  }
  return FinishFlatFile(builder, fb::CreateSelfCheckDirect(builder, &given, &expected, tolerance),
                        kIdentifier);
}

absl::StatusOr<std::vector<Tensor>> SelfCheckInputs(std::string_view check, const Plan& plan) {
  const FlatFile<fb::SelfCheck> flat(check, kIdentifier);
  if (flat.root() == nullptr) return Mismatch();
  const auto& given = *flat.root()->inputs();
  if (given.size() == 0) return SeededInputs(plan.inputs, /*least_float=*/0);
  if (given.size() != plan.inputs.size()) return Mismatch();
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& bytes = *given[i]->bytes();
    tensors.push_back(
        {plan.inputs[i].type, plan.inputs[i].laid_out_shape(), {bytes.begin(), bytes.end()}});
  }
  return tensors;
}

absl::Status JudgeSelfCheck(std::string_view check, const Plan& plan,
                            std::span<const Tensor> outputs) {
  const FlatFile<fb::SelfCheck> flat(check, kIdentifier);
  const fb::SelfCheck* table = flat.root();
  if (table == nullptr || table->outputs()->size() != outputs.size()) return Mismatch();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool has_halves =
        plan.precision != Precision::kF32 || outputs[i].type == DataType::kFloat16;
    const double usual = has_halves ? kHalfTolerance : kFloatTolerance;
    KILN_RETURN_IF_ERROR(Annotate(JudgeOutput(*table->outputs()->Get(i), outputs[i],
                                              table->tolerance() > 0 ? table->tolerance() : usual),
                                  absl::StrCat("output ", i, " fails the self-check")));
  }
  return absl::OkStatus();
}

}  // namespace kiln
