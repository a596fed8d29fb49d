// The kernels of one token have no blocks. These try many configs of each.
#include <limits>

#include "compiler/graph/iota.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/blocks/on_unit.h"

namespace kiln {
namespace {

class SingleRows : public testing::TestWithParam<Backend> {
 protected:
  // Every config of the one kernel that has `mark` in its description or in a config.
  static void ExpectRight(GraphBuilder b, NodeId y, const std::string& mark) {
    b.Output("y", DataType::kFloat32, y);
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
    ASSERT_OK_AND_ASSIGN(const Reference reference, Reference::Create(graph));
    ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
    GpuInfo gpu = device->info();
    gpu.compute_units = 64;
    ASSERT_OK_AND_ASSIGN(const Compilation compilation, Compilation::Create(graph, gpu, {}));
    std::vector<TuningRecords> sets;
    for (const TuningTask& task : compilation.KernelTasks()) {
      for (const std::string& config : task.configs) {
        if (absl::StrContains(task.description + config, mark))
          sets.emplace_back()[task.key].config = config;
      }
    }
    ASSERT_GE(sets.size(), 4);
    const size_t step = std::getenv("KILN_EVERY_BLOCK") != nullptr ? 1 : sets.size() / 4;
    for (size_t i = 0; i < sets.size(); i += step) {
      SCOPED_TRACE(sets[i].begin()->second.config);
      ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan(sets[i]));
      ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
      ASSERT_EQ(plan.tuned_kernels, 1);
      ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Model> model, device->Load(plan));
      ASSERT_OK(model->Poison());
      EXPECT_OK(
          reference.Check([&](auto inputs) { return model->Infer(inputs); }, kFloatTolerance));
    }
  }
};

// The normalised row is an output too, which only one of the groups may write.
TEST_P(SingleRows, AProductRepeatsItsNormalisationInEachGroup) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, 608});
  const NodeId normal = Mul(b, x, Rsqrt(b, Mean(b, Square(b, x), {1})));
  b.Output("normal", DataType::kFloat32, normal);
  const NodeId y = Relu(b, b.MatMul(normal, SeededNibbles(b, 608, 2001, 32)));
  ExpectRight(std::move(b), y, "-o-");
}

TEST_P(SingleRows, AnAttentionOfOddSizesStopsAtItsLastKey) {
  GraphBuilder b;
  const NodeId queries = b.Input("q", DataType::kFloat32, {3, 2, 42});
  const NodeId keys = b.Input("k", DataType::kFloat32, {3, 701, 42});
  const NodeId values = b.Input("v", DataType::kFloat32, {1, 701, 23});
  const NodeId noise = Abs(b, b.Input("end", DataType::kFloat32, {3, 1, 1}));
  const NodeId end = Clamp(b, Cast(b, Mul(b, noise, 900), ValueType::kInt), 1, 800);
  const NodeId logits =
      Select(b, Less(b, Iota(b, 701), end), b.MatMul(queries, MoveAxis(b, keys, 1, 2)),
             -std::numeric_limits<double>::infinity());
  const NodeId y = b.MatMul(Softmax(b, logits, -1), values);
  ExpectRight(std::move(b), y, "attention");
}

INSTANTIATE_TEST_SUITE_P(, SingleRows,
                         testing::Values(Backend::kOpenCl, Backend::kOpenGl, Backend::kVulkan),
                         [](const auto& info) { return Name(info.param); });

}  // namespace
}  // namespace kiln
