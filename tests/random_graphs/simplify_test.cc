#include "compiler/passes/simplify.h"

#include <gtest/gtest.h>

#include <set>
#include <utility>

#include "compiler/graph/interpreter.h"
#include "plan_format/support/status_macros.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/random_graphs/reference.h"

namespace kiln {
namespace {

constexpr int kSteps = 12;
constexpr Seeds kSeeds = {0, 999};

// How many pairs of a ScalarOp and the type of its last operand there are, in the types of kernels.
size_t CountTypedOps() {
  size_t count = 0;
  for (int i = 0; i <= static_cast<int>(ScalarOp::kSelect); ++i) {
    const auto op = static_cast<ScalarOp>(i);
    for (const ValueType type : {ValueType::kFloat, ValueType::kInt, ValueType::kBool}) {
      std::vector<ValueType> operands(Arity(op), type);
      if (op == ScalarOp::kSelect) operands[0] = ValueType::kBool;
      count += ResultType(op, operands) ? 1 : 0;
    }
  }
  return count - 3;  // The builder drops casts to the same type.
}

TEST(RandomGraph, CoversEveryPrimitiveScalarOpAndRank) {
  std::set<size_t> primitives;
  std::set<std::pair<ScalarOp, ValueType>> typed_ops;
  std::set<int> ranks;
  for (uint64_t seed = kSeeds.first; seed <= kSeeds.last; ++seed) {
    const Graph graph = RandomGraph(seed, kSteps).value();
    for (const Node& node : graph.nodes()) {
      primitives.insert(node.primitive.index());
      if (const auto* map = node.As<op::Map>()) {
        const ValueType type = graph[node.operands.back()].type;
        if (type != ValueType::kLong && type != ValueType::kDouble)
          typed_ops.emplace(map->op, type);
      }
    }
    for (const Port& port : graph.outputs()) ranks.insert(graph[port.node].rank());
  }
  // Those of loops come where a whole graph is made a loop's body.
  constexpr size_t kLoopPrimitives = 5;
  // An Update needs a conversation, and tests/language has those.
  EXPECT_EQ(primitives.size() + kLoopPrimitives + 1, std::variant_size_v<Primitive>);
  EXPECT_EQ(typed_ops.size(), CountTypedOps());
  EXPECT_EQ(ranks, (std::set{0, 1, 2, 3, 4, 5, 6, 7}));
}

absl::Status CheckSimplified(const Graph& graph) {
  KILN_ASSIGN_OR_RETURN(const Reference reference, Reference::Create(graph));
  KILN_ASSIGN_OR_RETURN(const Graph simplified, Simplify(graph));
  Interpreter interpreter(simplified);
  return reference.Check([&](auto inputs) { return interpreter.Run(inputs); }, kFloatTolerance);
}

TEST(Simplify, KeepsTheResultsOfRandomGraphs) {
  const Seeds seeds = ChosenSeeds(kSeeds).value();
  for (uint64_t seed = seeds.first; seed <= seeds.last; ++seed) {
    const absl::Status status = CheckRandomGraph(seed, kSteps, CheckSimplified);
    EXPECT_TRUE(status.ok()) << status.message();
  }
}

}  // namespace
}  // namespace kiln
