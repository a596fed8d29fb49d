// ONNX Runtime's attention operators. Between their steps, tensors are
// [batch, heads, sequence, features].
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/attention.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/quantized.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

struct Projections {
  NodeId query, key, value;
};

// For a feature that a file may state only to turn it off.
void RefuseFlag(GraphBuilder& b, Call& call, const std::string& name) {
  if (call.Int(name, 0) > 0) Refuse(b, "the attribute '" + name + "'");
}

// Cuts the last axis into three parts of these sizes.
Projections Unpacked(GraphBuilder& b, NodeId packed, const Ints& sizes) {
  if (sizes.size() != 3 || sizes[0] + sizes[1] + sizes[2] != b.extent(packed, -1)) {
    b.Fail(
        absl::StrCat("cannot split ", ToString(b.shape(packed)), " into queries, keys and values"));
    return {packed, packed, packed};
  }
  return {SliceAxis(b, packed, -1, 0, sizes[0]), SliceAxis(b, packed, -1, sizes[0], sizes[1]),
          SliceAxis(b, packed, -1, sizes[0] + sizes[1], sizes[2])};
}

// [batch, heads, queries, keys]. A scale of 0 means the usual one.
NodeId ScaledScores(GraphBuilder& b, Call& call, NodeId query, NodeId key) {
  const double stated = call.Float("scale", 0);
  const double usual = 1 / std::sqrt(static_cast<double>(b.extent(query, 3)));
  return Mul(b, b.MatMul(query, MoveAxis(b, key, 2, 3)), stated == 0 ? usual : stated);
}

// Which keys a padding mask shows. It has a flag for each key, or for each query and key. Or it
// lists where each row's keys end, and perhaps then where they start.
NodeId ShownKeys(GraphBuilder& b, NodeId mask, int64_t batch, const Size& keys) {
  if (b.rank(mask) == 2) return Unsqueeze(b, Greater(b, mask, 0), {1, 2});
  if (b.rank(mask) == 3) return Unsqueeze(b, Greater(b, mask, 0), {1});
  const bool has_starts = b.shape(mask) == Shape{2 * batch};
  if (b.shape(mask) != Shape{batch} && !has_starts) {
    return Refuse(b, "a mask of the shape " + ToString(b.shape(mask)));
  }
  const NodeId key = Iota(b, keys);
  if (!has_starts) return Less(b, key, Unsqueeze(b, mask, {1, 2, 3}));
  if (b.IsBounded(mask)) return b.RefuseUnknown("the size of a mask that has starts");
  const NodeId bounds = b.Reshape(mask, {2, batch, 1, 1, 1});
  const NodeId is_before_end = Less(b, key, Take(b, bounds, 0, 0));
  return And(b, is_before_end, GreaterEqual(b, key, Take(b, bounds, 0, 1)));
}

// The inputs that change the scores.
struct ScoreInputs {
  std::optional<NodeId> mask, bias;
};

// The keys and values start with `past` of earlier runs. Padding only lowers a score, so a row
// that is all padding attends as if it had none.
NodeId Attend(GraphBuilder& b, Call& call, const Projections& heads, const Size& past,
              const ScoreInputs& inputs) {
  NodeId scores = ScaledScores(b, call, heads.query, heads.key);
  const int64_t queries = b.extent(scores, 2);
  const double padding = call.Float("mask_filter_value", -10000);
  if (inputs.bias) scores = Add(b, scores, *inputs.bias);
  if (inputs.mask) {
    const NodeId shown = ShownKeys(b, *inputs.mask, b.extent(scores, 0), b.size(scores, 3));
    scores = Add(b, scores, Select(b, shown, 0, padding));
  }
  if (call.Flag("unidirectional") && queries > 1) {
    if (b.extent(scores, 3) != past.max() + queries)
      return Refuse(b, "unidirectional attention to another sequence");
    const Size live_past = b.Compute(ScalarOp::kSub, b.size(scores, 3), b.size(scores, 2));
    const NodeId own_places = Iota(b, b.size(scores, 2), 0, 2);
    const NodeId places = Add(b, own_places, b.ValueOf(live_past));
    scores = Select(b, LessEqual(b, Iota(b, b.size(scores, 3)), places), scores, kMasked);
  }
  return MergeHeads(b, b.MatMul(Softmax(b, scores, -1), heads.value));
}

// From the three projections side by side. The past and the present hold the keys and then the
// values, along a first axis.
NodeId SelfAttention(GraphBuilder& b, Call& call, NodeId packed, std::optional<NodeId> past,
                     const ScoreInputs& inputs) {
  RefuseFlag(b, call, "do_rotary");
  RefuseFlag(b, call, "past_present_share_buffer");
  call.IgnoreAttribute("rotary_embedding_dim");
  Ints sizes = call.IntList("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, b.extent(packed, -1) / 3);
  Projections heads = Unpacked(b, packed, sizes);
  for (NodeId* part : {&heads.query, &heads.key, &heads.value}) {
    *part = SplitHeads(b, *part, call.Int("num_heads"));
  }
  if (past) {
    heads.key = b.Concat({Take(b, *past, 0, 0), heads.key}, 2);
    heads.value = b.Concat({Take(b, *past, 0, 1), heads.value}, 2);
  }
  // The bias has the type of the results, whether or not the input is quantised.
  const DataType type = call.type(call.Has(2) ? 2 : 0);
  if (call.Wants(1)) call.SetOutput(1, Stack(b, {heads.key, heads.value}, 0), type);
  return call.Typed(Attend(b, call, heads, past ? b.extent(*past, 3) : 0, inputs), type);
}

NodeId LowerFusedAttention(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 3, 3);
  NodeId packed = b.MatMul(x, call.InputOfRank(1, 2, 2));
  if (call.Has(2)) packed = Add(b, packed, call.Input(2));
  return SelfAttention(b, call, packed, call.OptionalInput(4),
                       {call.OptionalInput(3), call.OptionalInput(5)});
}

NodeId LowerQAttention(GraphBuilder& b, Call& call) {
  call.InputOfRank(0, 3, 3);
  const Factor x = ReadFactor(b, call, 0, 6, -2);
  const NodeId sums = IntegerMatMul(b, x, ReadFactor(b, call, 1, 7, -1));
  const NodeId scaled = RealValue(b, {sums, Mul(b, call.Input(3), call.Input(4))});
  const NodeId packed = Add(b, scaled, call.Input(2));
  return SelfAttention(b, call, packed, call.OptionalInput(8), {call.OptionalInput(5)});
}

// Keys and values may come split into heads already, and then have their bias.
Projections ReadProjections(GraphBuilder& b, Call& call) {
  const int64_t heads = call.Int("num_heads");
  if (!call.Has(2)) Refuse(b, "a packed query or key");
  std::array parts = {call.InputOfRank(0, 3, 3), call.InputOfRank(1, 3, 4),
                      call.InputOfRank(2, 3, 4)};
  int64_t start = 0;
  for (NodeId& part : parts) {
    if (b.rank(part) == 4) continue;
    const int64_t size = b.extent(part, 2);
    if (call.Has(3)) part = Add(b, part, SliceAxis(b, call.Input(3), 0, start, size));
    part = SplitHeads(b, part, heads);
    start += size;
  }
  return {parts[0], parts[1], parts[2]};
}

NodeId LowerMultiHeadAttention(GraphBuilder& b, Call& call) {
  Projections heads = ReadProjections(b, call);
  Size past;
  if (call.Has(6)) {
    past = b.size(call.Input(6), 2);
    heads.key = b.Concat({call.Input(6), heads.key}, 2);
    heads.value = b.Concat({call.Input(7), heads.value}, 2);
  }
  call.SetOutput(1, heads.key);
  call.SetOutput(2, heads.value);
  return Attend(b, call, heads, past, {call.OptionalInput(4), call.OptionalInput(5)});
}

// By the rows `places` of the tables of cosines and sines, which are input `tables` and the next.
NodeId RotateByPlaces(GraphBuilder& b, Call& call, NodeId x, NodeId places, int tables,
                      bool interleaved) {
  const NodeId cos = Gather(b, call.InputOfRank(tables, 2, 2), places, 0, Indices::kFromStart);
  const NodeId sin = Gather(b, call.InputOfRank(tables + 1, 2, 2), places, 0, Indices::kFromStart);
  return RotatePairs(b, x, cos, sin, b.extent(cos, -1), interleaved);
}

// A single position is that of the first token.
NodeId LowerFusedRotaryEmbedding(GraphBuilder& b, Call& call) {
  RefuseFlag(b, call, "is_packed_batching");
  if (call.Float("scale", 1) != 1) return Refuse(b, "a scale other than 1");
  NodeId x = call.InputOfRank(0, 3, 4);
  const bool is_merged = b.rank(x) == 3;
  const int64_t turned = 2 * b.extent(call.Input(2), -1);
  const int64_t stated = call.Int("rotary_embedding_dim", 0);
  if (turned == 0 || (stated != 0 && stated != turned)) {
    return b.Fail("the tables must have a column for each pair of features that turns");
  }
  const int64_t heads = call.Int("num_heads", 0);
  if (is_merged) x = SplitHeads(b, x, heads > 0 ? heads : b.extent(x, 2) / turned);
  NodeId places = call.InputOfRank(1, 0, 2);
  if (b.rank(places) < 2) {
    places = b.Reshape(places, {});
    places = Add(b, places, Iota(b, b.extent(x, 2), 1, 2));
  }
  x = RotateByPlaces(b, call, x, places, 2, call.Flag("interleaved"));
  return is_merged ? MergeHeads(b, x) : x;
}

// Attention over a cache whose rows are filled to lengths that are known only at run time.
class GroupQueryAttention {
 public:
  GroupQueryAttention(GraphBuilder& b, Call& call)
      : b_(b),
        call_(call),
        tokens_(b.extent(call.InputOfRank(0, 3, 3), 1)),
        has_cache_(call.Has(kPastKeys) && b.PastOf(call.Input(kPastKeys)) != nullptr) {
    // Later inputs must stay unread, which refuses them.
    for (int i = 0; i < kTables + 2; ++i) {
      const bool is_past = has_cache_ && (i == kPastKeys || i == kPastKeys + 1);
      if (call.Has(i) &&
          (is_past ? b.PastOf(call.Input(i)) == nullptr : b.IsBounded(call.AnyInput(i).node))) {
        b.RefuseUnknown("the shape of each input");
      }
    }
    if (has_cache_) {
      // The stated lengths are those of a mask that has no padding.
      past_ = b.Reshape(b.ValueOf(b.size(call.Input(kPastKeys), 2)), {1, 1, 1, 1});
      room_ = b.ok() ? b.PastOf(call.Input(kPastKeys))->capacity : 1;
    } else {
      ReadLengths();
    }
    places_ = Add(b, past_, Iota(b, tokens_, 2, 4));
  }

  NodeId Lower() {
    const Projections heads = ReadHeads();
    const NodeId keys = Cached(heads.key, kPastKeys, 1);
    const NodeId values = Cached(heads.value, kPastKeys + 1, 2);
    const int64_t count = b_.extent(heads.query, 1);
    const NodeId scores =
        SoftCap(b_, ScaledScores(b_, call_, heads.query, RepeatHeads(b_, keys, count)),
                call_.Float("softcap", 0));
    const NodeId weights = Softmax(b_, Masked(scores), -1);
    return MergeHeads(b_, b_.MatMul(weights, RepeatHeads(b_, values, count)));
  }

 private:
  static constexpr int kPastKeys = 3;
  static constexpr int kLastPlaces = 5;
  static constexpr int kTotal = 6;
  static constexpr int kTables = 7;

  void ReadLengths() {
    const int64_t total = call_.ConstantInt(kTotal, "the total sequence length");
    room_ = std::max(total, call_.Has(kPastKeys) ? b_.extent(call_.Input(kPastKeys), 2) : 0);
    // A first prompt may be padded at its end. Later tokens are the last of their row.
    const bool is_prompt = tokens_ == total;
    CheckWithin(b_, call_.Input(kLastPlaces), is_prompt ? 0 : tokens_ - 1, total - 1, "a length");
    last_ = b_.Reshape(Cast(b_, call_.Input(kLastPlaces), ValueType::kInt), {-1, 1, 1, 1});
    past_ = is_prompt ? b_.Integers({0}, {1, 1, 1, 1})
                      : Sub(b_, last_, static_cast<double>(tokens_ - 1));
  }

  Projections ReadHeads() {
    for (const char* name : {"smooth_softmax", "qk_output", "sliding_window_cache"}) {
      RefuseFlag(b_, call_, name);
    }
    if (!call_.Flag("causal", true)) Refuse(b_, "attention that is not causal");
    for (const char* name : {"k_quant_type", "v_quant_type"})
      call_.Choice<bool>(name, {{"NONE", true}});
    call_.IgnoreAttribute("qk_norm_epsilon");
    const int64_t heads = call_.Int("num_heads");
    const int64_t shared = call_.Int("kv_num_heads");
    if (heads < 1 || shared < 1) b_.Fail("the numbers of heads must be positive");
    const int64_t features = b_.ok() ? b_.extent(call_.Input(0), 2) / (heads + 2 * shared) : 0;
    Projections parts = call_.Has(1)
                            ? Projections{call_.Input(0), call_.Input(1), call_.Input(2)}
                            : Unpacked(b_, call_.Input(0),
                                       {heads * features, shared * features, shared * features});
    return {Rotated(SplitHeads(b_, parts.query, heads)), Rotated(SplitHeads(b_, parts.key, shared)),
            SplitHeads(b_, parts.value, shared)};
  }

  NodeId Rotated(NodeId x) {
    const bool interleaved = call_.Flag("rotary_interleaved");
    if (!call_.Flag("do_rotary")) return x;
    return RotateByPlaces(b_, call_, x, Squeeze(b_, places_, {1, 3}), kTables, interleaved);
  }

  // The past of each row, then the new tokens, then zeros.
  NodeId Cached(NodeId added, int input, int output) {
    Shape shape = b_.shape(added);
    if (!b_.ok()) return added;
    if (has_cache_) {
      const NodeId present = AppendToPast(b_, call_.Input(input), added, 2);
      call_.SetOutput(output, present);
      // The scores of keys that have not come are masked anyway.
      return b_.AtBounds(input == kPastKeys ? present : b_.Masked(present, {2}, 0));
    }
    shape[2] = room_;
    const NodeId place = Iota(b_, room_, 2, 4);
    NodeId cache = b_.Filled(0, b_.type(added), shape);
    if (call_.Has(input)) {
      const NodeId past = b_.Slice(call_.Input(input), Ints(4, 0), Ints(4, 1), shape);
      cache = Select(b_, Less(b_, place, past_), past, 0);
    }
    cache = Overwrite(b_, cache, added, 2, Sub(b_, place, past_));
    call_.SetOutput(output, cache);
    return cache;
  }

  // A query sees its own key and earlier ones, but no padding. A window leaves only the latest.
  NodeId Masked(NodeId scores) {
    const NodeId key = Iota(b_, room_);
    const NodeId own_end = Add(b_, Add(b_, past_, 1), Iota(b_, tokens_, 2, 4));
    const NodeId end = has_cache_ ? own_end : Min(b_, own_end, Add(b_, last_, 1));
    if (const int64_t window = call_.Int("local_window_size", -1); window >= 0) {
      const NodeId is_near = LessEqual(b_, Sub(b_, end, key), static_cast<double>(window));
      scores = Select(b_, is_near, scores, kMasked);
    }
    return Select(b_, Less(b_, key, end), scores, kMasked);
  }

  GraphBuilder& b_;
  Call& call_;
  // In this run.
  const int64_t tokens_;
  // Whether the past is Kiln's own cache, which has the same length in all rows.
  const bool has_cache_;
  // What the past and the present can hold.
  int64_t room_ = 0;
  // Ints [batch, 1, 1, 1]: the place of each row's last token, and the length of its past.
  NodeId last_;
  NodeId past_;
  // [batch, 1, tokens, 1].
  NodeId places_;
};

NodeId LowerGroupQueryAttention(GraphBuilder& b, Call& call) {
  return GroupQueryAttention(b, call).Lower();
}

}  // namespace

OperatorTable FusedAttentionOperators() {
  return {
      {"com.microsoft.Attention", LowerFusedAttention},
      {"com.microsoft.GroupQueryAttention", LowerGroupQueryAttention},
      {"com.microsoft.MultiHeadAttention", LowerMultiHeadAttention},
      {"com.microsoft.QAttention", LowerQAttention},
      {"com.microsoft.RotaryEmbedding", LowerFusedRotaryEmbedding},
  };
}

}  // namespace kiln::onnx
