#include "compiler/kernels/nibbles.h"

#include <cmath>

#include "compiler/partition/bytes.h"

namespace kiln {

// A GPU converts few ints in a cycle. So a code stays where it is, among the digits of a float
// whose exponent makes its lowest bit worth 1, and the leading one comes off with the zero point.
void ForEachNibble(Stage& stage, const Place& first,
                   absl::FunctionRef<void(int, const Expr&)> body) {
  using enum ScalarOp;
  constexpr int kDigits = 23;
  constexpr int kExponentBias = 127;
  constexpr ValueType kInt = ValueType::kInt;
  KernelBuilder& k = stage.builder;
  const Node& weights = stage.graph[stage.anchor().operands[1]];
  const SlotId codes = stage.fusion.reads.at(weights.operands[0]);
  const int code_offset = stage.slots.partition()[codes].code_offset;
  const std::optional<double> sole = SoleValue(stage.graph[weights.operands[2]]);
  const bool is_small_and_whole = sole && *sole == std::trunc(*sole) && std::abs(*sole) < 256;
  const double known_zero = (is_small_and_whole ? *sole : 0) - code_offset;

  const Expr words = stage.slots.LoadWordsAt(codes, first);
  const Expr upper = k.Instantiate({"$0 >> 16", true}, kInt, {words});
  for (int depth = 0; depth < kNibblesInWord; ++depth) {
    const int shift = depth % 4 * 4;
    const Expr bits =
        k.Instantiate({"($0 & $1) | $2", true}, kInt,
                      {depth < 4 ? words : upper, k.Literal(15 << shift, kInt),
                       k.Literal((kExponentBias + kDigits - shift) << kDigits, kInt)});
    const Expr biased = k.Reinterpret(bits, ValueType::kFloat);
    Expr code = k.Apply(kSub, {biased, k.Literal((1 << (kDigits - shift)) + known_zero)});
    if (!is_small_and_whole) {
      const Expr zero = stage.evaluator.BlockParameter(weights.operands[2], weights, first);
      code = k.Apply(kSub, {code, zero});
    }
    body(depth, code);
  }
}

Expr ScaleOfNibbles(Stage& stage, const Place& place) {
  const Node& weights = stage.graph[stage.anchor().operands[1]];
  return stage.evaluator.BlockParameter(weights.operands[1], weights, place);
}

}  // namespace kiln
