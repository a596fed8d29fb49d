#include <limits>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/iota.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "plan_format/plan/agreement.h"
#include "tests/blocks/on_unit.h"

namespace kiln {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

using Attentions = OnUnit;

NodeId HeadsOf(GraphBuilder& b, NodeId x, int64_t heads, int64_t width) {
  const NodeId projected = b.MatMul(x, SeededWeights(b, {b.extent(x, 2), heads * width}));
  const NodeId scaled = Mul(b, projected, 1.0 + 0.01 * projected.index);
  return MoveAxis(b, b.Reshape(scaled, {b.extent(x, 0), b.extent(x, 1), heads, width}), 2, 1);
}

NodeId ScoresOf(GraphBuilder& b, NodeId queries, NodeId keys) {
  return Mul(b, b.MatMul(queries, MoveAxis(b, keys, -2, -1)), 1 / std::sqrt(b.extent(keys, -1)));
}

NodeId Causal(GraphBuilder& b, NodeId scores) {
  const int rank = b.rank(scores);
  const NodeId is_seen = LessEqual(b, Iota(b, b.extent(scores, -1), rank - 1, rank),
                                   Iota(b, b.extent(scores, -2), rank - 2, rank));
  return Select(b, is_seen, scores, kMasked);
}

absl::StatusOr<Graph> WithMergedHeads(GraphBuilder& b, NodeId heads) {
  b.Output("y", DataType::kFloat32, MoveAxis(b, heads, 1, 2));
  return std::move(b).Finish();
}

TEST_P(Attentions, CausalWithGroupedHeads) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {2, 150, 8});
  const NodeId shared = b.Integers({0, 0, 1, 1}, {4});
  const NodeId queries = HeadsOf(b, x, 4, 32);
  const NodeId keys = b.Gather(HeadsOf(b, x, 2, 32), shared, 1);
  const NodeId values = b.Gather(HeadsOf(b, x, 2, 48), shared, 1);
  ExpectRight(
      WithMergedHeads(b, b.MatMul(Softmax(b, Causal(b, ScoresOf(b, queries, keys)), -1), values)),
      1);
}

// Its keys come transposed, and no extent is a whole number of vectors.
TEST_P(Attentions, CappedAndBiasedWithOddSizes) {
  GraphBuilder b;
  const NodeId queries = b.Input("q", DataType::kFloat32, {1, 3, 37, 18});
  const NodeId keys = b.Input("k", DataType::kFloat32, {1, 1, 18, 131});
  const NodeId values = b.Input("v", DataType::kFloat32, {1, 3, 131, 7});
  const NodeId bias = b.Input("bias", DataType::kFloat32, {1, 3, 37, 131});
  const NodeId capped = Mul(b, Tanh(b, Mul(b, b.MatMul(queries, keys), 0.05)), 5);
  ExpectRight(WithMergedHeads(b, b.MatMul(Softmax(b, Add(b, capped, bias), -1), values)), 1);
}

// The first 70 keys of each row are masked by the lowest float, and the first 3 rows see nothing.
TEST_P(Attentions, RowsThatSeeNothingAreZerosBehindAGuard) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, 100, 8});
  const NodeId queries = HeadsOf(b, x, 2, 16);
  const NodeId scores = ScoresOf(b, queries, HeadsOf(b, x, 2, 16));
  const NodeId padding =
      Select(b, Less(b, Iota(b, 100, 3, 4), 70), b.Scalar(std::numeric_limits<float>::lowest()), 0);
  const NodeId logits = Select(b, Less(b, Iota(b, 100, 2, 4), 3), kMasked, Add(b, scores, padding));
  const NodeId weights = Softmax(b, logits, -1);
  const NodeId guarded = Select(b, Unary(b, ScalarOp::kIsNan, weights), 0, weights);
  ExpectRight(WithMergedHeads(b, b.MatMul(guarded, HeadsOf(b, x, 2, 16))), 1);
}

TEST_P(Attentions, WithARowMaskMadeOfTheKeyMask) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, 2, 24, 16});
  const NodeId is_live = Or(b, Less(b, b.Input("mask", DataType::kFloat32, {1, 2, 24, 24}), 0),
                            Equal(b, Iota(b, 24, 3, 4), 5));
  const NodeId weights =
      Select(b, is_live, Softmax(b, Select(b, is_live, ScoresOf(b, x, x), kMasked), -1), 0);
  ExpectRight(
      WithMergedHeads(b, b.MatMul(Select(b, SliceAxis(b, is_live, 3, 0, 1), weights, 0), x)), 1);
}

// The kernel stops at the last key that a block's queries see, which depends on an input.
TEST_P(Attentions, CausalAfterAPastOfAnyLength) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, 200, 8});
  const NodeId noise = Abs(b, b.Input("past", DataType::kFloat32, {1, 1, 1, 1}));
  const NodeId past = Clamp(b, Cast(b, Mul(b, noise, 100), ValueType::kInt), 1, 130);
  const NodeId scores =
      ScoresOf(b, HeadsOf(b, SliceAxis(b, x, 1, 0, 70), 2, 16), HeadsOf(b, x, 2, 16));
  const NodeId is_seen = Less(b, Iota(b, 200), Add(b, past, Iota(b, 70, 2, 4)));
  const NodeId weights = Softmax(b, Select(b, is_seen, scores, kMasked), -1);
  ExpectRight(WithMergedHeads(b, b.MatMul(weights, HeadsOf(b, x, 2, 16))), 1);
}

TEST_P(Attentions, OfALengthThatIsKnownWhenRunning) {
  GraphBuilder b;
  b.Input("x", DataType::kFloat32, {2, 140, 16});
  const NodeId x = b.BoundInput(0, {2, b.AddDimension("tokens", 140), 16});
  b.Output("y", DataType::kFloat32, b.MatMul(Softmax(b, ScoresOf(b, x, x), -1), x));
  ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
  ExpectRuns(graph, 1, [&](const Reference::Runner& run) -> absl::Status {
    for (const int64_t tokens : {140, 1, 67}) {
      Tensor input = Tensor::Zeros(DataType::kFloat32, {2, tokens, 16});
      float angle = 0;
      for (float& value : input.As<float>()) value = std::sin(angle += 0.7F);
      KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> expected,
                            Interpreter(graph).Run({&input, 1}));
      KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, run({&input, 1}));
      KILN_RETURN_IF_ERROR(
          CheckAgreement(expected[0], actual[0],
                         {.absolute = GetParam().precision == Precision::kF32 ? 1e-5 : 2e-3}));
    }
    return absl::OkStatus();
  });
}

INSTANTIATE_TEST_SUITE_P(, Attentions, testing::ValuesIn(UnitsOfFloats()), NameOfUnit);

absl::StatusOr<Plan> PlanOfSelfAttention(int64_t tokens, const GpuInfo& gpu,
                                         bool shows_weights = false) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {1, tokens, 64});
  const NodeId queries = HeadsOf(b, x, 12, 64);
  const NodeId weights = Softmax(b, Causal(b, ScoresOf(b, queries, HeadsOf(b, x, 12, 64))), -1);
  if (shows_weights)
    b.Output("largest", DataType::kFloat32, b.Reduce(ScalarOp::kMax, weights, {3}));
  KILN_ASSIGN_OR_RETURN(Graph graph, WithMergedHeads(b, b.MatMul(weights, HeadsOf(b, x, 12, 64))));
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create(std::move(graph), gpu, {Precision::kF32}));
  return compilation.PlanWithoutConstants();
}

TEST(AttentionPlans, TakeMemoryInProportionToTheTokens) {
  for (const GpuInfo& gpu :
       {GpuInfo{.backend = Backend::kOpenGl}, GpuInfo{.name = "NVIDIA H100"}}) {
    for (const int64_t tokens : {512, 2048, 8192}) {
      ASSERT_OK_AND_ASSIGN(const Plan plan, PlanOfSelfAttention(tokens, gpu));
      // One product makes the queries, keys and values, and they are all that is stored.
      EXPECT_EQ(plan.operations.size(), 2);
      EXPECT_EQ(BufferBytes(plan, BufferRole::kArena), tokens * 3 * 768 * sizeof(float));
    }
  }
}

TEST(AttentionPlans, RefuseScoresPastTheLimitThatMustBeStored) {
  EXPECT_ERROR(PlanOfSelfAttention(8192, {}, /*shows_weights=*/true), "over the limit");
}

}  // namespace
}  // namespace kiln
