// Both kinds of check pass the right plans of random graphs on the devices at hand, and fail wrong
// ones. KILN_SEEDS chooses the graphs, as in device_test.cc.
#include <gtest/gtest.h>

#include "compiler/compiler.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/proof/model_check.h"
#include "compiler/proof/work.h"
#include "executor/checked_load.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"
#include "plan_format/support/status_matchers.h"
#include "tests/random_graphs/random_graph.h"

namespace kiln {
namespace {

struct Variant {
  const char* name;
  Backend backend;
  Precision precision;
  StorageType storage;
  // Building a kernel takes PoCL several times as long as llvmpipe.
  Seeds seeds;
};

NodeId Convolve(GraphBuilder& b, NodeId x, int64_t size, int64_t outputs) {
  const Shape shape = {size, size, b.extent(x, -1), outputs};
  Floats weights(ElementCount(shape));
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(static_cast<float>(i * i)) / 8;
  const Ints pads(2, size / 2);
  return Relu(b, b.Conv(x, b.Floats(weights, shape), {.pad_before = pads, .pad_after = pads}));
}

class ProofTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = GetParam().backend}));
  }

  InferenceOptions Options() const { return {GetParam().precision, GetParam().storage}; }

  // A large GPU has other chains and shared launches.
  absl::StatusOr<Compilation> Compile(const Graph& graph, const InferenceOptions& options,
                                      bool is_large = false) const {
    const GpuInfo& own = device_->info();
    const GpuInfo large = {.backend = own.backend, .name = "NVIDIA H100", .limits = own.limits};
    return Compilation::Create(graph, is_large ? large : own, options);
  }

  absl::Status PassBothChecks(Graph graph, const InferenceOptions& options, bool is_large) {
    KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compile(graph, options, is_large));
    KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan());
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    KILN_ASSIGN_OR_RETURN(const std::string of_kernels, compilation.BuildKernelCheck());
    KILN_RETURN_IF_ERROR(LoadAndCheck(*device_, plan, {of_kernels}).status());
    KILN_ASSIGN_OR_RETURN(const PortForms forms,
                          ApplyIoFormats(options, GetParam().backend, graph));
    KILN_ASSIGN_OR_RETURN(const std::string of_model, BuildModelCheck(graph, forms));
    return LoadAndCheck(*device_, plan, {of_model}).status();
  }

  std::unique_ptr<Device> device_;
};

TEST_P(ProofTest, RightPlansPass) {
  const Seeds seeds = ChosenSeeds(GetParam().seeds).value();
  for (uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    EXPECT_OK(CheckRandomGraph(seed, /*steps=*/8, [&](const Graph& graph) {
      return PassBothChecks(graph, Options(), /*is_large=*/seed % 4 >= 2);
    }));
  }
}

TEST_P(ProofTest, PortsInOtherFormatsPass) {
  GraphBuilder b;
  const NodeId y = Convolve(b, FloatInput(b, {1, 7, 5, 3}), 3, 6);
  InferenceOptions options = Options();
  options.input_formats["0"] = {
      .type = DataType::kUint8, .layout = Layout::kDhwc4, .scale = {0.01F}};
  options.output_formats["0"] = {.type = DataType::kUint8, .layout = Layout::kHdwc4, .scale = {50}};
  EXPECT_OK(PassBothChecks(FinishWith(b, {y}).value(), options, /*is_large=*/false));
}

TEST_P(ProofTest, TensorsThatShareATextureWithWiderOnesPass) {
  GraphBuilder b;
  NodeId x = FloatInput(b, {1, 11, 13, 4});
  for (const int64_t channels : {32, 20, 8, 4}) x = Convolve(b, x, 3, channels);
  const InferenceOptions options = {GetParam().precision, StorageType::kTexture,
                                    Usage::kFastSingleAnswer};
  const Graph graph = FinishWith(b, {x}).value();
  const std::string file = Compile(graph, options).value().BuildPlan().value();
  const Plan plan = DecodePlan(file).value();
  ASSERT_TRUE(std::ranges::any_of(plan.operations, [&](const GPUOperation& operation) {
    const Region& region = operation.writes.at(0);
    const Buffer& image = plan.buffers[region.buffer];
    return image.is_image() && region.size % (image.width * image.texel_bytes()) != 0;
  }));
  EXPECT_OK(PassBothChecks(graph, options, /*is_large=*/false));
}

// The kernel that stores the codes as bytes is right only for what an int8 can hold.
TEST_P(ProofTest, KernelsThatRelyOnRangesPass) {
  GraphBuilder b;
  const NodeId codes = Add(b, b.Input("x", DataType::kInt8, {1, 9, 9, 8}), 128);
  const NodeId pooled = b.Pool(ScalarOp::kMax, codes, {.size = {3, 3}});
  const NodeId weights = Cast(b, Counting(b, {3, 3, 8, 12}), ValueType::kInt);
  b.Output("y", DataType::kInt32, b.Conv(pooled, Mul(b, weights, 1234567), {}));
  EXPECT_OK(PassBothChecks(std::move(b).Finish().value(), Options(), /*is_large=*/false));
}

TEST_P(ProofTest, LongsAndIndicesThatCanFailARunPass) {
  GraphBuilder b;
  const NodeId tokens = b.Input("tokens", DataType::kInt64, {37});
  const NodeId numbers = b.Input("numbers", DataType::kInt64, {37});
  const NodeId divisors = b.Input("divisors", DataType::kInt64, {37});
  b.Output("hash", DataType::kInt64, Div(b, Mul(b, numbers, 1000003), divisors));
  const NodeId rows = Gather(b, Counting(b, {50, 3}), Add(b, tokens, 7), 0, Indices::kFromStart);
  const Graph graph = FinishWith(b, {rows}).value();
  ASSERT_TRUE(graph.checks());
  EXPECT_OK(PassBothChecks(graph, Options(), /*is_large=*/false));
}

TEST_P(ProofTest, WeightsInBlocksPass) {
  GraphBuilder b;
  const auto weights = [&](const Shape& shape, const Ints& block) {
    std::vector<uint8_t> bytes(PackedBytes(Encoding::kInt4, ElementCount(shape)));
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(i * i / 3);
    const NodeId codes = b.Constant(PackedTensor::Owning(Encoding::kInt4, shape, std::move(bytes)));
    const NodeId numbers = Counting(b, BlockGrid(shape, block));
    const NodeId scales = Div(b, 1, Add(b, numbers, 20));
    return b.Dequantize(codes, scales, Binary(b, ScalarOp::kRem, numbers, 3), block);
  };
  const NodeId tokens = b.Input("tokens", DataType::kInt32, {9});
  const NodeId rows = b.Gather(weights({30, 70}, {1, 16}), tokens, 0);
  const NodeId y = b.MatMul(rows, weights({70, 22}, {32, 1}));
  EXPECT_OK(PassBothChecks(FinishWith(b, {y}).value(), Options(), /*is_large=*/false));
}

TEST_P(ProofTest, AKernelCheckFindsWrongWeightsAndWorkLeftUndone) {
  GraphBuilder b;
  const NodeId features = Convolve(b, FloatInput(b, {1, 48, 48, 8}), 3, 24);
  const Graph graph = FinishWith(b, {Softmax(b, b.Reshape(features, {48, -1}), 1)}).value();
  ASSERT_OK_AND_ASSIGN(const Compilation compilation, Compile(graph, Options()));
  const std::string file = compilation.BuildPlan().value();
  const std::string check = compilation.BuildKernelCheck().value();
  const Plan right = DecodePlan(file).value();
  ASSERT_OK(LoadAndCheck(*device_, right, {check}));

  ASSERT_GT(right.operations.size(), 1);
  for (size_t i = 0; i < right.operations.size(); ++i) {
    Plan cut_short = right;
    ASSERT_GT(cut_short.operations[i].grid[0]--, 1);
    EXPECT_ERROR(LoadAndCheck(*device_, cut_short, {check}),
                 right.operations[i].description.substr(0, 12));
  }
  Plan damaged = right;
  std::string weights(damaged.constants.at(0).data);
  std::fill_n(weights.begin(), weights.size() / 16, '\0');
  damaged.constants[0].data = weights;
  EXPECT_TRUE(absl::IsDataLoss(LoadAndCheck(*device_, damaged, {check}).status()));
  damaged.kernels[0].options += " ";
  EXPECT_TRUE(absl::IsInvalidArgument(LoadAndCheck(*device_, damaged, {check}).status()));
}

INSTANTIATE_TEST_SUITE_P(
    , ProofTest,
    testing::Values(
        Variant{"cl_f32", Backend::kOpenCl, Precision::kF32, StorageType::kBuffer, {0, 1}},
        Variant{"cl_f16", Backend::kOpenCl, Precision::kF16, StorageType::kImageBuffer, {2, 3}},
        Variant{"gl_f32", Backend::kOpenGl, Precision::kF32, StorageType::kBuffer, {4, 15}},
        Variant{"gl_f16", Backend::kOpenGl, Precision::kF16Fast, StorageType::kTexture, {16, 27}},
        Variant{"vk_f32", Backend::kVulkan, Precision::kF32, StorageType::kBuffer, {28, 33}},
        Variant{"vk_f16", Backend::kVulkan, Precision::kF16Fast, StorageType::kTexture, {34, 39}}),
    [](const testing::TestParamInfo<Variant>& info) { return info.param.name; });

TEST(KernelCheckTest, IsSmallForAModelThatIsTooDearToInterpret) {
  GraphBuilder b;
  NodeId x = FloatInput(b, {1, 360, 640, 64});
  for (int layer = 0; layer < 20; ++layer) x = Convolve(b, x, 3, 64);
  const Graph graph = FinishWith(b, {x}).value();
  EXPECT_FALSE(IsCheapToInterpret(graph));
  const GpuInfo gpu = {.name = "any", .limits = {.buffer_bytes = 1 << 30}};
  EXPECT_LT(Compilation::Create(graph, gpu, {}).value().BuildKernelCheck().value().size(), 50'000);
}

}  // namespace
}  // namespace kiln
