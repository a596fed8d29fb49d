// What plans look like. Whether they compute the right values is tested in tests/random_graphs.
#include "compiler/compiler.h"

#include <algorithm>
#include <functional>

#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;

using Network = std::function<std::vector<NodeId>(GraphBuilder&)>;

GpuInfo H100(Backend backend = Backend::kOpenCl) {
  return {.backend = backend,
          .vendor = "NVIDIA Corporation",
          .name = "NVIDIA H100 80GB HBM3",
          .limits = {.group_size = 1024, .shared_bytes = 49152}};
}

// Its constants point into a file that is gone, so only their sizes may be read.
Plan PlanOf(const Network& network, const GpuInfo& gpu, const InferenceOptions& options,
            std::optional<CutPolicy> cuts = std::nullopt) {
  GraphBuilder b;
  Graph graph = FinishWith(b, network(b)).value();
  const Compilation compilation = Compilation::Create(std::move(graph), gpu, options, cuts).value();
  return DecodePlan(compilation.BuildPlan().value()).value();
}

Plan PlanOf(const Network& network, const GpuInfo& gpu, Precision precision = Precision::kF32,
            std::optional<CutPolicy> cuts = std::nullopt) {
  return PlanOf(network, gpu, InferenceOptions{precision}, cuts);
}

uint64_t BytesIn(const Plan& plan, BufferRole role) {
  const auto buffer = std::ranges::find(plan.buffers, role, &Buffer::role);
  return buffer == plan.buffers.end() ? 0 : buffer->size;
}

// They repeat `first`, `first + step`, ... with a period of 100.
NodeId Weights(GraphBuilder& b, const Shape& shape, float first = 0.001F, float step = 0.003F) {
  Floats values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = first + step * static_cast<float>(i % 100);
  return b.Floats(values, shape);
}

NodeId InvertedResidual(GraphBuilder& b, NodeId x) {
  const int64_t narrow = b.extent(x, 3);
  const int64_t wide = 6 * narrow;
  NodeId y = b.Conv(x, Weights(b, {1, 1, narrow, wide}), {});
  y = b.Map(ScalarOp::kMax, {y, b.Scalar(0)});
  y = b.Conv(y, Weights(b, {3, 3, 1, wide}), {.pad_before = {1, 1}, .pad_after = {1, 1}}, wide);
  return b.Map(ScalarOp::kAdd, {x, b.Conv(y, Weights(b, {1, 1, wide, narrow}), {})});
}

std::vector<NodeId> TwoProducts(GraphBuilder& b) {
  const NodeId hidden = b.MatMul(FloatInput(b, {256, 512}), Weights(b, {512, 512}));
  return {b.MatMul(hidden, Weights(b, {512, 256}))};
}

TEST(Plans, SoftmaxIsOneLaunchEvenWithoutChains) {
  const auto softmax = [](GraphBuilder& b) {
    return std::vector{Softmax(b, FloatInput(b, {7, 1001}), 1)};
  };
  EXPECT_EQ(PlanOf(softmax, H100(), Precision::kF32, CutPolicy::kEverywhere).operations.size(), 1);
}

TEST(Plans, AnInvertedResidualIsOneLaunchWithNoArena) {
  const Plan plan = PlanOf(
      [](GraphBuilder& b) {
        return std::vector{InvertedResidual(b, FloatInput(b, {1, 45, 45, 20}))};
      },
      H100());
  EXPECT_EQ(plan.operations.size(), 1);
  EXPECT_EQ(BytesIn(plan, BufferRole::kArena), 0);
}

TEST(Plans, IndependentHeadsShareALaunch) {
  const auto heads = [](GraphBuilder& b) {
    const NodeId x = FloatInput(b, {1, 8, 8, 64});
    return std::vector{b.Conv(x, Weights(b, {1, 1, 64, 6}), {}),
                       b.Conv(x, Weights(b, {1, 1, 64, 96}), {})};
  };
  EXPECT_EQ(PlanOf(heads, H100(), Precision::kF32, CutPolicy::kEverywhere).operations.size(), 1);
}

TEST(Plans, HalfPrecisionHalvesTheArenaAndTheWeights) {
  const Plan floats = PlanOf(TwoProducts, H100(), Precision::kF32, CutPolicy::kEverywhere);
  const Plan halves = PlanOf(TwoProducts, H100(), Precision::kF16, CutPolicy::kEverywhere);
  for (const BufferRole role : {BufferRole::kArena, BufferRole::kConstants}) {
    EXPECT_GT(BytesIn(halves, role), 0);
    EXPECT_EQ(BytesIn(floats, role), 2 * BytesIn(halves, role));
  }
}

TEST(Plans, FloatWeightsBecomeHalvesWhereThatIsExact) {
  const auto bytes_per_weight = [](float first, float step) {
    const auto product = [&](GraphBuilder& b) {
      return std::vector{b.MatMul(FloatInput(b, {1, 64}), Weights(b, {64, 64}, first, step))};
    };
    return BytesIn(PlanOf(product, H100()), BufferRole::kConstants) / 64 / 64;
  };
  EXPECT_EQ(bytes_per_weight(0.125F, 4.25F / 8), 2);
  EXPECT_EQ(bytes_per_weight(0.001F, 0.003F), 4);
}

TEST(Plans, HalfPrecisionKeepsMaskedScoresAndPowerSpectraInFloats) {
  using enum ScalarOp;
  const auto arena_shrinks = [](const std::function<NodeId(GraphBuilder&, NodeId)>& tail) {
    const auto network = [&](GraphBuilder& b) {
      return std::vector{tail(b, b.MatMul(FloatInput(b, {64, 64}), Weights(b, {64, 64})))};
    };
    const auto arena = [&](Precision precision) {
      return BytesIn(PlanOf(network, H100(), precision, CutPolicy::kEverywhere),
                     BufferRole::kArena);
    };
    return arena(Precision::kF16) < arena(Precision::kF32);
  };
  EXPECT_TRUE(arena_shrinks([](GraphBuilder& b, NodeId x) { return Softmax(b, x, 1); }));
  EXPECT_FALSE(arena_shrinks([](GraphBuilder& b, NodeId x) {
    return Softmax(b, b.Map(kAdd, {x, b.Input("mask", DataType::kFloat32, {1, 64})}), 1);
  }));
  EXPECT_FALSE(arena_shrinks([](GraphBuilder& b, NodeId x) {
    const NodeId y = b.Map(kSin, {x});
    const NodeId power = b.Map(kAdd, {b.Map(kMul, {x, x}), b.Map(kMul, {y, y})});
    return b.MatMul(power, Weights(b, {64, 8}));
  }));
}

TEST(Plans, WeightsThatFitABufferOnlyApartGetLaunchesApart) {
  GpuInfo small = H100();
  small.limits.buffer_bytes = 100 * 64 * sizeof(float);
  const auto layers = [](GraphBuilder& b) {
    const NodeId x = FloatInput(b, {1, 64});
    const auto layer = [&](NodeId y, float first) {
      return b.MatMul(y, Weights(b, {64, 64}, first));
    };
    return std::vector{layer(layer(x, 0.1F), 0.2F), layer(x, 0.4F)};
  };
  EXPECT_EQ(PlanOf(layers, H100()).operations.size(), 1);
  EXPECT_EQ(PlanOf(layers, small).operations.size(), 3);
}

TEST(Plans, BranchesRunInTurnIfTheirMemoryDoesNotFitAtOnce) {
  constexpr uint64_t kBranchBytes = sizeof(float) * 256 * 256;
  GpuInfo small = H100();
  small.limits.buffer_bytes = 2 * kBranchBytes;
  const auto branches = [](GraphBuilder& b) {
    const NodeId x = FloatInput(b, {256, 8});
    std::vector<NodeId> outputs;
    for (const float first : {0.1F, 0.2F, 0.3F, 0.4F}) {
      outputs.push_back(b.MatMul(b.MatMul(x, Weights(b, {8, 256}, first)), Weights(b, {256, 4})));
    }
    return outputs;
  };
  const Plan plan = PlanOf(branches, small, Precision::kF32, CutPolicy::kEverywhere);
  EXPECT_EQ(BytesIn(plan, BufferRole::kArena), kBranchBytes);
}

TEST(Plans, PtxNeedsMatrixShapesAndNvidiasOpenCl) {
  const auto source = [](GpuInfo gpu, bool lists_shapes) {
    if (lists_shapes) gpu.features.matrix_shapes = {{16, 8, 16, "float16", "float32"}};
    return PlanOf(TwoProducts, gpu, Precision::kF16).kernels[0].source;
  };
  GpuInfo other_driver = H100();
  other_driver.vendor = "Mesa";
  EXPECT_THAT(source(H100(), true), HasSubstr("mma.sync"));
  EXPECT_THAT(source(H100(), false), Not(HasSubstr("mma.sync")));
  EXPECT_THAT(source(H100(Backend::kOpenGl), true), Not(HasSubstr("asm")));
  EXPECT_THAT(source(other_driver, true), Not(HasSubstr("asm")));
}

std::vector<NodeId> Blocks(GraphBuilder& b) {
  NodeId x = FloatInput(b, {1, 56, 56, 16});
  for (int block = 0; block < 4; ++block) x = InvertedResidual(b, x);
  return {x};
}

GpuInfo Phone(const std::string& name) {
  return {.vendor = "Acme", .name = name, .limits = {.bindings = 16}, .has_half_arithmetic = true};
}

TEST(Plans, OnlyTheThirdPrecisionAddsInHalvesAndOnlyWhereTheDeviceCan) {
  const auto source = [](const GpuInfo& gpu, Precision precision) {
    return PlanOf(TwoProducts, gpu, precision).kernels[0].source;
  };
  GpuInfo gpu = Phone("Mali-G610");
  EXPECT_THAT(source(gpu, Precision::kF16Fast), HasSubstr("half4 h"));
  EXPECT_THAT(source(gpu, Precision::kF16), Not(HasSubstr("cl_khr_fp16")));
  gpu.backend = Backend::kOpenGl;
  EXPECT_THAT(source(gpu, Precision::kF16Fast), HasSubstr("mediump vec4 h"));
  gpu.has_half_arithmetic = false;
  EXPECT_EQ(source(gpu, Precision::kF16Fast), source(gpu, Precision::kF16));
}

TEST(Plans, PhonesGetTexturesWhichLayersShare) {
  const Plan plan =
      PlanOf(Blocks, Phone("Adreno (TM) 740"), Precision::kF32, CutPolicy::kEverywhere);
  const auto count = [&](BufferRole role) {
    return std::ranges::count_if(plan.buffers, [&](const Buffer& buffer) {
      return buffer.role == role && buffer.type == StorageType::kTexture;
    });
  };
  EXPECT_EQ(plan.operations.size(), 12);
  EXPECT_LE(count(BufferRole::kArena), 4);
  EXPECT_EQ(count(BufferRole::kConstants), 3);
  EXPECT_EQ(PlanOf(Blocks, H100()).storage, StorageType::kBuffer);
}

TEST(Plans, ATensorThatNoTextureHoldsStaysInTheArena) {
  GpuInfo gpu = Phone("Mali-G610");
  gpu.limits.texture_side = 128;
  const Plan plan = PlanOf(Blocks, gpu, Precision::kF32, CutPolicy::kEverywhere);
  for (const bool is_image : {false, true}) {
    EXPECT_TRUE(std::ranges::any_of(plan.buffers, [&](const Buffer& buffer) {
      return buffer.role == BufferRole::kArena && buffer.is_image() == is_image;
    }));
  }
}

TEST(Plans, PrioritiesAndUsageChangeThePlan) {
  using enum Priority;
  const GpuInfo gpu = Phone("Mali-G610");
  const Plan exact = PlanOf(Blocks, gpu, InferenceOptions());
  const Plan small = PlanOf(Blocks, gpu, {.priorities = {kPrecision, kMemory}});
  EXPECT_EQ(std::pair(exact.storage, small.storage),
            std::pair(StorageType::kTexture, StorageType::kBuffer));
  EXPECT_LT(BufferBytes(small, BufferRole::kArena), BufferBytes(exact, BufferRole::kArena));
  EXPECT_EQ(PlanOf(Blocks, gpu, {.priorities = {kMemory}}).precision, Precision::kF16);
  EXPECT_EQ(PlanOf(Blocks, gpu, {.priorities = {kLatency}}).precision, Precision::kF16Fast);
  EXPECT_GT(PlanOf(Blocks, H100(), {.usage = Usage::kFastSingleAnswer}).operations.size(),
            PlanOf(Blocks, H100()).operations.size());
}

TEST(Plans, TheFlushPolicyFollowsTheFamily) {
  const auto policy = [](const char* name, Backend backend = Backend::kOpenCl) {
    GpuInfo gpu = Phone(name);
    gpu.backend = backend;
    return PlanOf(TwoProducts, gpu).flush;
  };
  EXPECT_EQ(policy("Adreno (TM) 506", Backend::kOpenGl), FlushPolicy{1});
  EXPECT_EQ(policy("Adreno (TM) 650", Backend::kOpenGl), FlushPolicy{16});
  EXPECT_EQ(policy("Mali-G52 r1 (Panfrost)", Backend::kOpenGl).every_operations, 24);
  EXPECT_EQ(policy("Mali-G71"), (FlushPolicy{24, true}));
  EXPECT_EQ(policy("Mali-T880"), (FlushPolicy{24, true}));
  EXPECT_EQ(policy("Mali-G710"), (FlushPolicy{24, false}));
  EXPECT_EQ(policy("PowerVR Rogue GE8320"), FlushPolicy{4});
  EXPECT_EQ(policy("PowerVR B-Series BXM-8-256"), FlushPolicy{16});
  EXPECT_EQ(policy("Adreno (TM) 630"), FlushPolicy{16});
  EXPECT_EQ(policy("QUALCOMM Adreno(TM) 650"), FlushPolicy{0});
}

}  // namespace
}  // namespace kiln
