#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "compiler/codegen/spirv.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/features.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

Table DescribeEach(const std::vector<IoDefinition>& definitions) {
  Table table;
  for (const IoDefinition& io : definitions)
    table.push_back(Describe(io) + Report{{"object", Name(io.object)},
                                          {"layout", Name(io.layout)},
                                          {"alias", io.alias}});
  return table;
}

Table DescribeOperations(const Plan& plan) {
  Table table;
  for (const GPUOperation& operation : plan.operations) {
    table.push_back({{"index", Count(table.size())},
                     {"kernel", plan.kernels[operation.kernel].name},
                     {"grid", Shape(operation.grid.begin(), operation.grid.end())},
                     {"group", Count(operation.work_group[0])},
                     {"flops", Count(operation.flops)},
                     {"bytes", Bytes{operation.bytes}},
                     {"description", Description{operation.description}},
                     {"nodes", NodeNames{operation.nodes}}});
  }
  return table;
}

Table DescribeLoops(const Plan& plan) {
  Table table;
  for (const Loop& loop : plan.loops) {
    table.push_back({{"first_operation", Count(loop.first)},
                     {"last_operation", Count(loop.end - 1)},
                     {"passes", Count(loop.passes)},
                     {"ends_on_data", loop.condition.size > 0}});
  }
  return table;
}

// No rows for a model without signatures.
Table DescribeSignatures(const Plan& plan) {
  Table table;
  const std::vector<EntryPoint> signatures = SignaturesOf(plan);
  if (plan.name.empty() && signatures.size() == 1) return table;
  for (const EntryPoint& entry : signatures) {
    table.push_back({{"signature", entry.name},
                     {"input_count", Count(entry.inputs.size())},
                     {"output_count", Count(entry.outputs.size())},
                     {"operation_count", Count(entry.operations.size())},
                     {"refusal", entry.refusal}});
  }
  return table;
}

std::vector<std::string> FeatureNames(const Plan& plan) {
  std::vector<std::string> names;
  for (const Feature& feature : FeaturesOf(plan)) names.push_back(feature.name);
  return names;
}

// `ready` is selected from `whole`.
Report DescribePlan(const ReadyPlan& ready, const Plan& whole) {
  const Plan& plan = ready.plan;
  return Describe(plan.target) +
         Report{{"precision", Name(plan.precision)},
                {"storage", Name(plan.storage)},
                {"compiler_version", plan.compiler_version}} +
         Summarize(ready) +
         Report{{"distinct_kernels", Count(plan.kernels.size())},
                {"constant_bytes", Bytes{BufferBytes(plan, BufferRole::kConstants)}},
                {"features", FeatureNames(whole)},
                {"signatures", DescribeSignatures(whole)},
                {"inputs", DescribeEach(plan.inputs)},
                {"outputs", DescribeEach(plan.outputs)},
                {"operations", DescribeOperations(plan)},
                {"loops", DescribeLoops(plan)}};
}

std::string FormatSources(const Plan& plan, bool json) {
  Table sources;
  std::string text;
  for (const Kernel& kernel : plan.kernels) {
    const std::string source = TextOf(kernel);
    sources.push_back({{"kernel", kernel.name}, {"source", source}});
    absl::StrAppend(&text, "// ", kernel.name, "\n", source, "\n");
  }
  return json ? ToJson({{"sources", sources}}) : text;
}

}  // namespace

absl::Status InspectCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  KILN_ASSIGN_OR_RETURN(const ReadyPlan whole, GetPlanForTarget(job, flags));
  KILN_ASSIGN_OR_RETURN(const ReadyPlan ready, job.Select(whole));
  std::cout << (flags.inspect.source ? FormatSources(ready.plan, flags.json)
                                     : Format(DescribePlan(ready, whole.plan), flags.json));
  return absl::OkStatus();
}

}  // namespace kiln
