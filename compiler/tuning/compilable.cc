#include "compiler/tuning/compilable.h"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/import/language_plan.h"
#include "compiler/tuning/request.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int64_t kDynamic = -1;
constexpr std::array<int64_t, 4> kTrialExtents = {64, 224, 3, 1};

GpuInfo LargestDevice() {
  return {.limits = {.group_size = 1024,
                     .shared_bytes = 64 << 10,
                     .bindings = 128,
                     .buffer_bytes = kLargestBuffer,
                     .groups_per_axis = INT32_MAX}};
}

// An input that is declared without a shape looks like a scalar.
bool HasOpenShape(const DeclaredInput& input) {
  return input.shape.empty() ||
         std::count(input.shape.begin() + 1, input.shape.end(), kDynamic) > 0;
}

// A dynamic batch stays 1 unless nothing else is dynamic.
PlanOptions WithDynamicExtents(const std::vector<DeclaredInput>& inputs, int64_t extent) {
  const bool keeps_batch = std::ranges::any_of(inputs, HasOpenShape);
  PlanOptions options;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = inputs[i].shape;
    if (std::ranges::count(shape, kDynamic) == 0) continue;
    if (keeps_batch && shape[0] == kDynamic) shape[0] = 1;
    std::ranges::replace(shape, kDynamic, extent);
    options.input_shapes[std::to_string(i)] = shape;
  }
  return options;
}

// A merged decoder compiles only as a language model, with shapes for its other inputs alone.
bool CompilesAsDecoder(std::string_view model, const std::vector<DeclaredInput>& inputs) {
  PlanOptions options = WithDynamicExtents(inputs, kTrialExtents[0]);
  size_t left_out = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (IsMadeByConversation(inputs[i].name))
      left_out += options.input_shapes.erase(std::to_string(i));
  }
  return left_out > 0 && CompileForLargestDevice(model, options).ok();
}

}  // namespace

absl::StatusOr<Plan> CompileForLargestDevice(std::string_view model, const PlanOptions& options) {
  const auto compile = [&](Precision precision) -> absl::StatusOr<Plan> {
    PlanQuery query = {.gpu = LargestDevice(), .options = options};
    query.options.inference.precision = precision;
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, StartCompilation({nullptr, model}, query));
    return compilation.PlanWithoutConstants();
  };
  absl::StatusOr<Plan> plan = compile(Precision::kF32);
  return absl::IsResourceExhausted(plan.status()) ? compile(Precision::kF16) : plan;
}

absl::Status CheckCompilable(std::string_view model, const PlanOptions& given) {
  KILN_ASSIGN_OR_RETURN(const std::vector<DeclaredInput> inputs, DescribeModelInputs(model));
  absl::Status failure = CompileForLargestDevice(model, given).status();
  if (failure.ok() || !given.input_shapes.empty()) return failure;
  const bool is_open = std::ranges::any_of(inputs, HasOpenShape);
  for (const int64_t extent : kTrialExtents) {
    PlanOptions options = WithDynamicExtents(inputs, extent);
    options.outputs = given.outputs;
    if (options.input_shapes.empty()) break;
    const absl::Status trial = CompileForLargestDevice(model, options).status();
    if (trial.ok()) return trial;
    if (!is_open) continue;
    failure = trial;
    if (!absl::IsUnimplemented(failure)) break;
  }
  if (is_open && !absl::IsUnimplemented(failure)) return absl::OkStatus();
  return given.outputs.empty() && CompilesAsDecoder(model, inputs) ? absl::OkStatus() : failure;
}

}  // namespace kiln
