// Random operators. They draw from TFLite's distributions, but not its numbers.

#include <bit>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/random.h"

namespace kiln::tflite {
namespace {

uint32_t SeedOf(const Operator& op) {
  const auto& options = op.Options<fb::RandomOptions>();
  const uint64_t both = static_cast<uint64_t>(options.seed()) ^
                        std::rotl(static_cast<uint64_t>(options.second_seed()), 16);
  return static_cast<uint32_t>(both ^ both >> 32);
}

template <NodeId (*kDraw)(GraphBuilder&, const Shape&, uint32_t)>
Outputs DrawShape(GraphBuilder& b, const Operator& op) {
  return {kDraw(b, op.ConstantInts(0, "the shape"), SeedOf(op))};
}

Outputs Multinomial(GraphBuilder& b, const Operator& op) {
  RequireRank(b, op.Input(0), 2, "the logits");
  const int64_t count = op.ConstantInts(1, "the number of samples", 1)[0];
  return {RandomCategories(b, op.Input(0), count, SeedOf(op))};
}

constexpr OperatorRule kRandomRules[] = {
    {"MULTINOMIAL", Multinomial},
    {"RANDOM_STANDARD_NORMAL", DrawShape<RandomNormal>},
    {"RANDOM_UNIFORM", DrawShape<RandomUniform>},
};

}  // namespace

std::span<const OperatorRule> RandomRules() { return kRandomRules; }

}  // namespace kiln::tflite
