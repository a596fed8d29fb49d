#include <limits>

#include "compiler/graph/interpreter.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "plan_format/plan/verifier.h"
#include "tests/blocks/on_unit.h"

namespace kiln {
namespace {

using Products = OnUnit;

absl::StatusOr<Graph> WithOutput(GraphBuilder& b, NodeId y) {
  b.Output("y", DataType::kFloat32, y);
  return std::move(b).Finish();
}

// The first reads its inputs lane by lane, and the second copies them. Neither fills its blocks.
TEST_P(Products, ConvolutionsWithPaddingStridesAndTails) {
  GraphBuilder b;
  const NodeId x = MoveAxis(b, b.Input("x", DataType::kFloat32, {2, 3, 45, 61}), 1, 3);
  const NodeId first = Relu(
      b, b.Conv(x, SeededWeights(b, {5, 5, 3, 48}), {.pad_before = {2, 2}, .pad_after = {2, 2}}));
  const Window window = {
      .stride = {2, 2}, .dilation = {1, 2}, .pad_before = {1, 2}, .pad_after = {1, 1}};
  const NodeId second = b.Conv(first, SeededWeights(b, {3, 3, 48, 30}), window);
  ExpectRight(WithOutput(b, MoveAxis(b, Tanh(b, Add(b, second, SeededWeights(b, {30}))), 3, 1)), 2);
}

// The second product has a matrix for each batch on both sides, behind views.
TEST_P(Products, BatchesOfMatricesWithAResidual) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {3, 200, 102});
  const NodeId both = b.MatMul(x, SeededWeights(b, {102, 400}));
  const NodeId left = SliceAxis(b, SliceAxis(b, both, 2, 0, 200), 1, 0, 157);
  const NodeId product = b.MatMul(left, SliceAxis(b, both, 2, 200, 200));
  ExpectRight(WithOutput(b, Add(b, Mul(b, product, 0.1), left)), 2);
}

// Signed codes with a zero point for each block. No extent fills a block or a step.
TEST_P(Products, OfWeightsOfFourBits) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {150, 304});
  ExpectRight(WithOutput(b, b.MatMul(x, SeededNibbles(b, 304, 403, 16))), 1);
}

std::vector<Unit> UnitsOfProducts() {
  std::vector<Unit> units = UnitsOfFloats();
  units.push_back({"cooperative", Backend::kVulkan, Precision::kF16, "-c"});
  return units;
}

INSTANTIATE_TEST_SUITE_P(, Products, testing::ValuesIn(UnitsOfProducts()), NameOfUnit);

using Winograd = OnUnit;

// Only its products have blocks. Its tiles stick out of the image.
TEST_P(Winograd, ComputesAWideConvolution) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, 25, 23, 160});
  const NodeId sums =
      b.Conv(x, SeededWeights(b, {3, 3, 160, 158}), {.pad_before = {1, 1}, .pad_after = {1, 1}});
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       WithOutput(b, Relu(b, Add(b, sums, SeededWeights(b, {158})))));
  ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                       Compilation::Create(graph, Target(), {Precision::kF32}));
  EXPECT_THAT(compilation.KernelTasks()[0].description,
              testing::HasSubstr("matmul 160 -> 16x156x158"));
  ExpectRight(graph, 1, /*tolerance=*/3e-6);
}

TEST(CooperativePlans, NeedTheMatricesOnlyIfTheyUseThem) {
  GpuInfo gpu = {
      .backend = Backend::kVulkan, .has_half_arithmetic = true, .features = {.subgroup_size = 32}};
  const GpuInfo lent = gpu;
  gpu.features.matrix_shapes = {{16, 16, 16, "float16", "float32"}};
  GraphBuilder b;
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       WithOutput(b, b.MatMul(b.Input("x", DataType::kFloat32, {512, 512}),
                                              SeededWeights(b, {512, 512}))));
  for (const Precision precision : {Precision::kF32, Precision::kF16}) {
    ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                         Compilation::Create(graph, gpu, {precision}));
    ASSERT_OK_AND_ASSIGN(const Plan plan, compilation.PlanWithoutConstants());
    EXPECT_OK(CheckPlanFits(plan, gpu));
    EXPECT_EQ(CheckPlanFits(plan, lent).ok(), precision == Precision::kF32);
  }
}

TEST(WinogradPlans, AreLeftWhereTheyWouldOverflowTheArena) {
  const auto arena_bytes = [](uint64_t buffer_bytes) -> absl::StatusOr<uint64_t> {
    GraphBuilder b;
    NodeId x = b.Input("x", DataType::kFloat32, {1, 64, 64, 256});
    x = b.Conv(x, SeededWeights(b, {3, 3, 256, 256}), {});
    KILN_ASSIGN_OR_RETURN(Graph graph, WithOutput(b, x));
    KILN_ASSIGN_OR_RETURN(
        const Compilation compilation,
        Compilation::Create(std::move(graph), {.limits = {.buffer_bytes = buffer_bytes}},
                            {Precision::kF32}));
    KILN_ASSIGN_OR_RETURN(const Plan plan, compilation.PlanWithoutConstants());
    return BufferBytes(plan, BufferRole::kArena);
  };
  ASSERT_OK_AND_ASSIGN(const uint64_t roomy, arena_bytes(1 << 27));
  ASSERT_OK_AND_ASSIGN(const uint64_t tight, arena_bytes(1 << 23));
  EXPECT_GT(roomy, 1 << 23);
  EXPECT_EQ(tight, 0);
}

INSTANTIATE_TEST_SUITE_P(, Winograd,
                         testing::Values(Unit{"plain_vk", Backend::kVulkan, Precision::kF32, "-p"}),
                         NameOfUnit);

using Bytes = OnUnit;

NodeId SeededBytes(GraphBuilder& b, const Shape& shape) {
  std::mt19937 random(ElementCount(shape));
  Tensor tensor = Tensor::Zeros(DataType::kInt8, shape);
  for (int8_t& value : tensor.As<int8_t>()) value = static_cast<int8_t>(random());
  return b.Constant(std::move(tensor));
}

// The second is padded with a code that is not 0, as a zero point is.
TEST_P(Bytes, SumExactly) {
  GraphBuilder b;
  // Small products have no blocks, and so take dot products.
  const int64_t height = GetParam().mark == std::string("-k") ? 9 : 45;
  const auto as_codes = [&](NodeId sums, int shift) {
    return Clamp(b, Add(b, Binary(b, ScalarOp::kShiftRight, sums, shift), 128), 0, 255);
  };
  const NodeId picture = b.Input("x", DataType::kUint8, {2, 3, height, 61});
  const NodeId x = MoveAxis(b, Clamp(b, Add(b, picture, 3), 0, 255), 1, 3);
  const NodeId first = as_codes(
      b.Conv(x, SeededBytes(b, {5, 5, 3, 48}), {.pad_before = {2, 2}, .pad_after = {2, 2}}), 9);
  const NodeId padded =
      b.Slice(first, {0, -1, -1, 0}, {1, 1, 1, 1}, {2, height + 2, 63, 48}, /*fill=*/201);
  const NodeId second =
      as_codes(b.Conv(padded, SeededBytes(b, {3, 3, 48, 36}), {.stride = {2, 2}}), 11);
  b.Output("y", DataType::kInt32, b.MatMul(second, SeededBytes(b, {36, 350})));
  ExpectRight(std::move(b).Finish(), 3);
}

using DotProducts = OnUnit;

// Rows of six bytes are padded in memory, and the views put other bytes in that place.
TEST_P(DotProducts, LeaveThePaddingOfRowsBehindViews) {
  GraphBuilder b;
  const int64_t rows = 5;
  const NodeId x = b.Input("x", DataType::kUint8, {rows, 4, 6});
  const NodeId stored = Clamp(b, b.Reduce(ScalarOp::kAdd, Stack(b, {x, x}, 0), {0}), 0, 255);
  const NodeId flat = b.Reshape(stored, {rows, 24});
  const NodeId padded = b.Slice(stored, {0, 0, 0, 0}, {1, 1, 1, 1}, {1, rows, 4, 8}, /*fill=*/77);
  b.Output("flat", DataType::kInt32, b.MatMul(flat, SeededBytes(b, {24, 64})));
  b.Output("padded", DataType::kInt32, b.MatMul(padded, SeededBytes(b, {8, 180})));
  ExpectRight(std::move(b).Finish(), 2);
}

const std::vector<MatrixShape> kWarpOfBytes = {{16, 8, 32, "int8", "int32"}};
const Unit kDotsOfPtx = {"dots_cl", Backend::kOpenCl, Precision::kF32, "-k", kWarpOfBytes};
const Unit kDotsOfVulkan = {"dots_vk", Backend::kVulkan, Precision::kF32, "-k"};

INSTANTIATE_TEST_SUITE_P(, DotProducts, testing::Values(kDotsOfPtx, kDotsOfVulkan), NameOfUnit);
INSTANTIATE_TEST_SUITE_P(
    , Bytes,
    testing::Values(
        kDotsOfPtx, kDotsOfVulkan,
        Unit{"warp", Backend::kOpenCl, Precision::kF32, "-f", kWarpOfBytes},
        Unit{
            "warp_group", Backend::kOpenCl, Precision::kF32, "-h", {{64, 8, 32, "int8", "int32"}}}),
    NameOfUnit);

using SplitFloats = OnUnit;

// One product of 11 digits would miss this by a factor of a hundred.
TEST_P(SplitFloats, KeepTheDigitsOfFloats) {
  GraphBuilder b;
  const NodeId x = Mul(b, b.Input("x", DataType::kFloat32, {96, 2048}), 1.2345678);
  ExpectRight(WithOutput(b, b.MatMul(x, SeededWeights(b, {2048, 96}))), 1, /*tolerance=*/3e-6);
}

TEST_P(SplitFloats, KeepInfinitiesAndNan) {
  constexpr int64_t kSide = 256;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  GraphBuilder b;
  std::vector<float> weights(kSide * kSide, 1);
  weights[1] = -1.2345678F;
  weights[2] = 0;
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       WithOutput(b, b.MatMul(b.Input("x", DataType::kFloat32, {kSide, kSide}),
                                              b.Floats(weights, {kSide, kSide}))));
  Tensor x = Tensor::Zeros(DataType::kFloat32, {kSide, kSide});
  x.As<float>()[0] = kInfinity;
  x.As<float>()[kSide] = std::numeric_limits<float>::quiet_NaN();
  ExpectRuns(graph, 1, [&](const Reference::Runner& run) -> absl::Status {
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, run({&x, 1}));
    const std::span<const float> y = outputs[0].As<float>();
    EXPECT_EQ(y[0], kInfinity);
    EXPECT_EQ(y[1], -kInfinity);
    EXPECT_TRUE(std::isnan(y[2]) && std::isnan(y[kSide]));
    EXPECT_EQ(y[2 * kSide], 0);
    return absl::OkStatus();
  });
}

INSTANTIATE_TEST_SUITE_P(, SplitFloats, testing::Values(kWarpOfFloats), NameOfUnit);

}  // namespace
}  // namespace kiln
