// Attention and RotaryEmbedding.
#include <cmath>

#include "compiler/import/onnx/attention.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// [batch, heads, sequence, features], from that or from [batch, sequence, heads * features].
NodeId HeadsInput(GraphBuilder& b, Call& call, int input, const std::string& head_count) {
  const NodeId x = call.InputOfRank(input, 3, 4);
  call.IgnoreAttribute(head_count);
  return b.rank(x) == 3 ? SplitHeads(b, x, call.Int(head_count)) : x;
}

// Back to the form that the first input has.
NodeId HeadsResult(GraphBuilder& b, Call& call, NodeId x) {
  return call.InputShape(0).size() == 3 ? MergeHeads(b, x) : x;
}

// The keys or values of earlier runs and this one, with a head for each of the query's.
NodeId WithPast(GraphBuilder& b, Call& call, AttentionInput input, AttentionInput past,
                int64_t heads) {
  NodeId x = HeadsInput(b, call, input, "kv_num_heads");
  if (call.Has(past)) x = b.Concat({call.Input(past), x}, 2);
  call.SetOutput(input, x, call.type(input));
  return RepeatHeads(b, x, heads);
}

NodeId BiasOf(GraphBuilder& b, NodeId is_visible) { return Select(b, is_visible, 0, kMasked); }

// The mask as a bias. One that is too short hides the keys past its end.
NodeId MaskBias(GraphBuilder& b, NodeId mask, int64_t keys) {
  mask = b.type(mask) == ValueType::kBool ? BiasOf(b, mask) : Cast(b, mask, ValueType::kFloat);
  const int64_t missing = keys - b.extent(mask, -1);
  if (missing <= 0 || !b.ok()) return mask;
  Ints after(b.rank(mask), 0);
  after.back() = missing;
  return Pad(b, mask, Ints(after.size(), 0), after, PadMode::kConstant, kMasked);
}

// What is added to the scores [batch, heads, queries, keys], if anything.
std::optional<NodeId> ScoreBias(GraphBuilder& b, Call& call, int64_t queries, int64_t keys) {
  std::optional<NodeId> bias;
  const auto add = [&](NodeId term) { bias = bias ? Add(b, *bias, term) : term; };
  if (call.Has(kMask)) add(MaskBias(b, call.Input(kMask), keys));

  const NodeId key = Iota(b, keys);
  NodeId first_query = b.Integers({call.Has(kPastKey) ? b.extent(call.Input(kPastKey), 2) : 0}, {});
  if (call.Has(kKeyCounts)) {
    CheckWithin(b, call.Input(kKeyCounts), 0, keys, "a number of keys");
    const NodeId counts =
        b.Reshape(Cast(b, call.Input(kKeyCounts), ValueType::kInt), {-1, 1, 1, 1});
    add(BiasOf(b, Less(b, key, counts)));
    first_query = Sub(b, counts, static_cast<double>(queries));
  }
  const NodeId ahead = Sub(b, key, Add(b, first_query, Iota(b, queries, 0, 2)));
  const auto left = static_cast<double>(call.Int("left_window_size", -1));
  const auto right = static_cast<double>(call.Int("right_window_size", -1));
  if (call.Flag("is_causal")) add(BiasOf(b, LessEqual(b, ahead, 0)));
  if (left >= 0) add(BiasOf(b, GreaterEqual(b, ahead, -left)));
  if (right >= 0) add(BiasOf(b, LessEqual(b, ahead, right)));
  return bias;
}

NodeId LowerAttention(GraphBuilder& b, Call& call) {
  call.IgnoreAttribute("softmax_precision");
  const NodeId query = HeadsInput(b, call, kQuery, "q_num_heads");
  const NodeId key = WithPast(b, call, kKey, kPastKey, b.extent(query, 1));
  const NodeId value = WithPast(b, call, kValue, kPastValue, b.extent(query, 1));
  const float scale = call.Float("scale", 1 / std::sqrt(static_cast<float>(b.extent(query, 3))));
  const NodeId scores = Mul(b, b.MatMul(query, MoveAxis(b, key, 2, 3)), scale);
  const NodeId capped = SoftCap(b, scores, call.Float("softcap", 0));
  const std::optional<NodeId> bias = ScoreBias(b, call, b.extent(query, 2), b.extent(key, 2));
  const NodeId biased = bias ? Add(b, capped, *bias) : capped;
  NodeId weights = Softmax(b, biased, -1);
  if (bias) {
    const NodeId sees_nothing = Equal(b, b.Reduce(ScalarOp::kMax, *bias, {-1}), kMasked);
    weights = Select(b, sees_nothing, 0, weights);
  }
  const std::vector<NodeId> stages = {scores, capped, biased, weights};
  const int64_t shown = call.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    return b.Fail("qk_matmul_output_mode must be 0 to 3");
  call.SetOutput(3, stages[shown]);
  return HeadsResult(b, call, b.MatMul(weights, value));
}

// Turns pairs of each head's first features by the angles of their position.
NodeId LowerRotaryEmbedding(GraphBuilder& b, Call& call) {
  const NodeId x = HeadsInput(b, call, 0, "num_heads");
  const auto table = [&](int input) {
    const NodeId cache = call.Input(input);
    return call.Has(3) ? Gather(b, cache, call.Input(3), 0, Indices::kFromStart) : cache;
  };
  const NodeId cos = table(1);
  const NodeId sin = table(2);
  const int64_t stated = call.Int("rotary_embedding_dim", 0);
  const int64_t pairs = (stated == 0 ? b.extent(x, 3) : stated) / 2;
  return HeadsResult(b, call, RotatePairs(b, x, cos, sin, pairs, call.Flag("interleaved")));
}

}  // namespace

OperatorTable AttentionOperators() {
  return {
      {"Attention", LowerAttention},
      {"RotaryEmbedding", LowerRotaryEmbedding},
  };
}

}  // namespace kiln::onnx
