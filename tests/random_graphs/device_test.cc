// Runs random graphs on the devices at hand and compares them with the interpreter.
//
// For a longer run, or to repeat a failure, choose seeds and variants in the environment:
//   KILN_SEEDS=100-999 GTEST_FILTER='*FirstPlan/gl_f32_texture_*' device_test
#include "executor/device.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/compiler.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/random_graphs/reference.h"

namespace kiln {
namespace {

// Whom plans are compiled for. Each leads to other configs and chains, and all run on the device.
enum class Target : uint8_t {
  kOwn,
  // A GPU with the least limits allowed.
  kMinimum,
  // A large GPU with the device's limits.
  kLarge,
  // A GPU with the device's limits and few registers.
  kPhone,
};

struct Variant {
  Backend backend;
  Precision precision;
  Target target;
  // Its place among the variants, so that each takes other seeds.
  uint64_t number;
  StorageType storage = StorageType::kBuffer;
};

std::vector<Variant> AllVariants() {
  std::vector<Variant> variants;
  for (const Backend backend : {Backend::kOpenCl, Backend::kOpenGl}) {
    for (const Precision precision : {Precision::kF32, Precision::kF16}) {
      for (const Target target : {Target::kOwn, Target::kMinimum, Target::kLarge}) {
        variants.push_back({backend, precision, target, variants.size()});
      }
    }
  }
  using enum Backend;
  using enum Precision;
  using enum StorageType;
  for (Variant variant :
       std::initializer_list<Variant>{{kOpenCl, kF32, Target::kLarge, 0, kTexture},
                                      {kOpenCl, kF16, Target::kMinimum, 0, kTexture},
                                      {kOpenCl, kF16Fast, Target::kOwn, 0, kImageBuffer},
                                      {kOpenGl, kF32, Target::kMinimum, 0, kTexture},
                                      {kOpenGl, kF16, Target::kLarge, 0, kTexture},
                                      {kOpenGl, kF16Fast, Target::kOwn, 0, kTexture},
                                      {kOpenGl, kF16Fast, Target::kLarge, 0, kBuffer},
                                      {kVulkan, kF32, Target::kOwn, 0, kBuffer},
                                      {kVulkan, kF32, Target::kLarge, 0, kBuffer},
                                      {kVulkan, kF16, Target::kMinimum, 0, kBuffer},
                                      {kVulkan, kF16Fast, Target::kLarge, 0, kBuffer},
                                      {kVulkan, kF32, Target::kMinimum, 0, kTexture},
                                      {kVulkan, kF16Fast, Target::kOwn, 0, kTexture},
                                      {kVulkan, kF16, Target::kLarge, 0, kImageBuffer},
                                      {kOpenCl, kF32, Target::kPhone, 0, kTexture},
                                      {kOpenGl, kF16Fast, Target::kPhone, 0, kTexture},
                                      {kVulkan, kF32, Target::kPhone, 0, kTexture}}) {
    variant.number = variants.size();
    variants.push_back(variant);
  }
  return variants;
}

std::string VariantName(const testing::TestParamInfo<Variant>& info) {
  constexpr std::array kTargets = {"own", "minimum", "large", "phone"};
  const Variant& variant = info.param;
  return absl::StrReplaceAll(
      absl::StrCat(Name(variant.backend), "_", Name(variant.precision), "_", Name(variant.storage),
                   "_", kTargets.at(static_cast<size_t>(variant.target))),
      {{"-", ""}});
}

GpuInfo InfoFor(Target target, const GpuInfo& own) {
  if (target == Target::kOwn) return own;
  if (target != Target::kMinimum) {
    return {.backend = own.backend,
            .name = target == Target::kLarge ? "NVIDIA H100" : "Mali-G610",
            .limits = own.limits,
            // Any GLSL compiler takes mediump.
            .has_half_arithmetic = own.backend == Backend::kOpenGl || own.has_half_arithmetic,
            .features = own.features};
  }
  return {.backend = own.backend,
          .name = "minimum",
          .limits = {.loop_iterations = own.limits.loop_iterations}};
}

// Set i gives each kernel its config i, or else its last.
std::vector<TuningRecords> RecordsForEveryConfig(const Compilation& compilation) {
  const std::vector<TuningTask> tasks = compilation.KernelTasks();
  size_t count = 0;
  for (const TuningTask& task : tasks) count = std::max(count, task.configs.size());
  std::vector<TuningRecords> sets(count);
  for (size_t i = 0; i < count; ++i) {
    for (const TuningTask& task : tasks) {
      sets[i][task.key].config = task.configs.at(std::min(i, task.configs.size() - 1));
    }
  }
  return sets;
}

std::string ListOperations(const Plan& plan) {
  std::string text;
  for (const GPUOperation& operation : plan.operations) text += "\n  " + operation.description;
  return text;
}

// A loop with the graph as its body. The passes take its inputs forwards and backwards by turns,
// carry its states, and collect its outputs.
absl::StatusOr<Graph> InLoop(const Graph& graph) {
  GraphBuilder b;
  std::vector<NodeId> became(graph.size());
  for (const Port& port : graph.inputs()) {
    const NodeId x = b.Input(port.name, port.type, graph[port.node].shape);
    became[port.node.index] = Stack(b, {x, b.rank(x) > 0 ? Reverse(b, x, {-1}) : x}, 0);
  }
  std::vector<NodeId> zeros;
  for (const StateUpdate& state : graph.states()) {
    zeros.push_back(b.Filled(0, graph[state.current].type, graph[state.current].shape));
  }
  const auto body = [&](NodeId pass, const std::vector<NodeId>& carried) {
    auto state = carried.begin();
    for (int i = 0; i < graph.size(); ++i) {
      const Node& node = graph.nodes()[i];
      std::vector<NodeId> operands;
      for (const NodeId operand : node.operands) operands.push_back(became[operand.index]);
      became[i] = node.Is<op::Input>()   ? b.Gather(became[i], FloorMod(b, pass, 2), 0)
                  : node.Is<op::State>() ? *state++
                                         : b.Copy(node, operands);
    }
    PassValues values;
    for (const StateUpdate& update : graph.states())
      values.next.push_back(became[update.next.index]);
    for (const Port& port : graph.outputs()) values.collected.push_back(became[port.node.index]);
    return values;
  };
  // Nine passes become two of four steps, and one that is left over.
  const int64_t passes = graph.states().empty() && graph.size() % 4 == 0 ? 9 : 3;
  const LoopResults results = b.Loop(passes, b.Scalar(1, ValueType::kBool), zeros, body);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    b.Output(graph.outputs()[i].name, graph.outputs()[i].type, results.collected[i]);
  }
  return std::move(b).Finish();
}

class RandomGraphs : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    auto device = Device::Open({.backend = GetParam().backend});
    ASSERT_TRUE(device.ok()) << device.status();
    device_ = *std::move(device);
  }

  // Tries `count` graphs, unless the environment chooses the seeds.
  static void CheckGraphs(uint64_t count, int steps,
                          const std::function<absl::Status(const Graph&)>& check) {
    const uint64_t first = 1001 * GetParam().number;
    const Seeds seeds = ChosenSeeds({first, first + count - 1}).value();
    for (uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
      std::cerr << seed << ' ';  // Shows the seed after a crash.
      const absl::Status status = CheckRandomGraph(seed, steps, check);
      EXPECT_TRUE(status.ok()) << status.message();
    }
    std::cerr << '\n';
  }

  // Building a kernel takes PoCL several times as long as llvmpipe.
  static uint64_t Count(uint64_t on_cl, uint64_t elsewhere) {
    return GetParam().backend == Backend::kOpenCl ? on_cl : elsewhere;
  }

  absl::StatusOr<Compilation> Compile(const Graph& graph, CutPolicy cuts) const {
    return Compilation::Create(graph, InfoFor(GetParam().target, device_->info()),
                               {GetParam().precision, GetParam().storage}, cuts);
  }

  absl::Status CheckFirstPlan(const Graph& graph, CutPolicy cuts) {
    KILN_ASSIGN_OR_RETURN(const Reference reference, Reference::Create(graph));
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compile(graph, cuts));
    return CheckPlan(compilation, {}, reference);
  }

  absl::Status CheckEveryConfig(const Graph& graph) {
    KILN_ASSIGN_OR_RETURN(const Reference reference, Reference::Create(graph));
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compile(graph, CutPolicy::kLeastTime));
    for (const TuningRecords& records : RecordsForEveryConfig(compilation)) {
      KILN_RETURN_IF_ERROR(CheckPlan(compilation, records, reference));
    }
    return absl::OkStatus();
  }

  absl::Status CheckEveryCut(const Graph& graph) {
    KILN_ASSIGN_OR_RETURN(const Reference reference, Reference::Create(graph));
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compile(graph, CutPolicy::kLeastTime));
    const TuningTask cuts = compilation.CutsTask();
    for (const std::string& config : cuts.configs) {
      KILN_RETURN_IF_ERROR(CheckPlan(compilation, {{cuts.key, {config}}}, reference));
    }
    return absl::OkStatus();
  }

  // Needs no driver, so it can afford many more and longer graphs.
  absl::Status CheckFiles(const Graph& graph) const {
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compile(graph, CutPolicy::kLeastTime));
    KILN_ASSIGN_OR_RETURN(const Compilation again, Compile(graph, CutPolicy::kLeastTime));
    KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan());
    if (again.BuildPlan() != absl::StatusOr<std::string>(file)) {
      return absl::InternalError("a second compilation gives other bytes");
    }
    for (const TuningTask& task : compilation.KernelTasks()) {
      std::string trial;
      KILN_RETURN_IF_ERROR(compilation.WriteTrial(task.key, std::span(task.configs).last(1), {},
                                                  AppendingTo(trial)));
      KILN_RETURN_IF_ERROR(DecodePlan(trial).status());
    }
    return DecodePlan(file).status();
  }

 private:
  absl::Status CheckPlan(const Compilation& compilation, const TuningRecords& records,
                         const Reference& reference) {
    KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan(records));
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    if (plan.tuned_kernels < records.size() - records.count(compilation.CutsKey())) {
      return absl::InternalError("a config was ignored");
    }
    const absl::Status status = RunPlan(plan, reference);
    if (status.ok()) return status;
    return {status.code(), absl::StrCat(status.message(), ListOperations(plan))};
  }

  absl::Status RunPlan(const Plan& plan, const Reference& reference) {
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, device_->Load(plan));
    KILN_RETURN_IF_ERROR(model->Poison());
    return reference.Check([&](auto inputs) { return model->Infer(inputs); },
                           plan.precision == Precision::kF32 ? kFloatTolerance : kHalfTolerance);
  }

  std::unique_ptr<Device> device_;
};

TEST_P(RandomGraphs, FirstPlan) {
  CheckGraphs(Count(2, 5), /*steps=*/8,
              [&](const Graph& graph) { return CheckFirstPlan(graph, CutPolicy::kLeastTime); });
}

TEST_P(RandomGraphs, WithoutChains) {
  CheckGraphs(Count(1, 3), /*steps=*/8,
              [&](const Graph& graph) { return CheckFirstPlan(graph, CutPolicy::kEverywhere); });
}

TEST_P(RandomGraphs, AsTheBodyOfALoop) {
  CheckGraphs(1, /*steps=*/4, [&](const Graph& graph) -> absl::Status {
    KILN_ASSIGN_OR_RETURN(const Graph loop, InLoop(graph));
    return CheckFirstPlan(loop, CutPolicy::kLeastTime);
  });
}

TEST_P(RandomGraphs, EveryConfig) {
  CheckGraphs(1, /*steps=*/2, [&](const Graph& graph) { return CheckEveryConfig(graph); });
}

TEST_P(RandomGraphs, EveryCut) {
  CheckGraphs(1, /*steps=*/6, [&](const Graph& graph) { return CheckEveryCut(graph); });
}

TEST_P(RandomGraphs, ValidAndRepeatableFiles) {
  CheckGraphs(10, /*steps=*/30, [&](const Graph& graph) { return CheckFiles(graph); });
}

INSTANTIATE_TEST_SUITE_P(, RandomGraphs, testing::ValuesIn(AllVariants()), VariantName);

}  // namespace
}  // namespace kiln
