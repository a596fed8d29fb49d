#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "compiler/tuning/request.h"
#include "plan_format/plan/agreement.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/files.h"
#include "plan_format/support/half.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<std::vector<NamedGpu>> ListTargets(const Flags& flags) {
  std::vector<NamedGpu> targets;
  for (const std::string& name : flags.gpus) {
    KILN_ASSIGN_OR_RETURN(GpuInfo gpu, ReadGpuFlag(name));
    targets.push_back({name, std::move(gpu)});
  }
  if (!targets.empty()) return targets;
  KILN_ASSIGN_OR_RETURN(targets, BuiltInProfiles());
  std::erase_if(targets, [&](const NamedGpu& target) {
    return BackendOf(flags).value_or(target.gpu.backend) != target.gpu.backend;
  });
  return targets;
}

// A model file is compiled afresh, so that plans for other devices do not fill the cache.
absl::StatusOr<ReadyPlan> CompileFor(const Job& job, const GpuInfo& gpu) {
  if (const auto& given = job.given_plan()) {
    KILN_RETURN_IF_ERROR(CheckPlanFits(given->plan, gpu));
    return *given;
  }
  const PlanRequest request = job.Request(gpu);
  if (request.model.name()) return job.GetPlan(gpu);
  const Stopwatch compiling;
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        StartCompilation(request.model.contents(), request.query()));
  KILN_ASSIGN_OR_RETURN(const SharedBytes whole,
                        Spool(TemporaryFolder(), [&](const ByteSink& sink) {
                          return compilation.WritePlan({}, sink);
                        }));
  KILN_ASSIGN_OR_RETURN(PlanFile file, PlanFile::Split(whole));
  return ReadyPlan::Decode(std::move(file), PlanOrigin::kCompiled, compiling);
}

Report DescribeVerdict(const NamedGpu& target, const absl::StatusOr<ReadyPlan>& ready) {
  Report sizes = Summarize(ready.value_or(ReadyPlan()));
  std::erase_if(sizes, [](const Field& field) { return field.key == "tuned_kernels"; });
  return Report{{"profile", target.name},
                {"backend", Name(target.gpu.backend)},
                {"runs", ready.ok()}} +
         sizes + Report{{"compile_ms", ready.ok() ? ready->fetch_ms : 0}};
}

// A row for each line of each distinct refusal. A line that ends in a colon heads the rest.
Table DescribeBlockers(const std::map<std::string, std::vector<std::string>>& targets_by_refusal,
                       size_t target_count) {
  Table table;
  for (const auto& [refusal, targets] : targets_by_refusal) {
    std::string heading;
    for (const std::string& line : std::vector<std::string>(absl::StrSplit(refusal, '\n'))) {
      if (line.ends_with(':')) {
        heading = line + " ";
        continue;
      }
      table.push_back(
          {{"profiles", targets.size() == target_count ? std::vector<std::string>{"all"} : targets},
           {"blocker", absl::StrCat(heading, absl::StripAsciiWhitespace(line))}});
    }
  }
  return table;
}

// The layers in which a value exceeds the largest half, in the order of their computation.
absl::StatusOr<Table> FindHalfOverflows(const Job& job) {
  const PlanRequest request = job.Request({});
  KILN_ASSIGN_OR_RETURN(const Graph graph,
                        ImportModel(request.model.contents(), job.import_options()));
  std::vector<std::string> layers;
  std::map<std::string, double> largest;
  const auto observe = [&](const Node& node, const Tensor& value) {
    if (node.type != ValueType::kFloat) return;
    // That leaves out infinities, which f16 holds and masks use on purpose.
    const double magnitude = MagnitudesOf(value).largest;
    if (magnitude <= kLargestHalf) return;
    const char* source = node.Is<op::Input>() ? "(an input)" : "(a constant)";
    const std::string layer = node.origin.empty() ? source : node.origin;
    if (!largest.contains(layer)) layers.push_back(layer);
    largest[layer] = std::max(largest[layer], magnitude);
  };
  KILN_RETURN_IF_ERROR(Interpreter(graph).Run(job.inputs(), observe).status());
  Table table;
  for (const std::string& layer : layers) {
    table.push_back({{"layer", layer}, {"largest_magnitude", largest[layer]}});
  }
  return table;
}

}  // namespace

absl::Status CheckCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  const bool has_inputs = !job.inputs().empty();
  if (has_inputs && (job.given_plan() || job.Request({}).model.name())) {
    return absl::InvalidArgumentError("checking the f16 range needs a .tflite or .onnx file");
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<NamedGpu> targets, ListTargets(flags));

  Table verdicts;
  std::map<std::string, std::vector<std::string>> targets_by_refusal;
  size_t refused = 0;
  for (const NamedGpu& target : targets) {
    absl::StatusOr<ReadyPlan> ready = CompileFor(job, target.gpu);
    if (ready.ok()) ready = job.Select(*std::move(ready));
    verdicts.push_back(DescribeVerdict(target, ready));
    if (ready.ok()) continue;
    targets_by_refusal[std::string(ready.status().message())].push_back(target.name);
    ++refused;
  }
  Report report = {{"profiles", verdicts},
                   {"blockers", DescribeBlockers(targets_by_refusal, targets.size())}};
  if (has_inputs && refused < targets.size()) {
    KILN_ASSIGN_OR_RETURN(const Table overflows, FindHalfOverflows(job));
    report =
        report + Report{{"within_f16_range", overflows.empty()}, {"past_f16_range", overflows}};
  }
  std::cout << Format(report, flags.json);
  if (refused == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(flags.model, " is blocked on ", refused, " of ", targets.size(), " profiles"));
}

}  // namespace kiln
