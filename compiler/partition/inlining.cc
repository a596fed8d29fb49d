#include "compiler/partition/inlining.h"

#include <algorithm>

#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Each element is read once. This only bounds the size of a kernel.
constexpr int kReadOnce = 128;
// By a few readers, or once for each block of a product's columns: two loads and a few steps.
constexpr int kReadAgain = 3 * kLoadCost;
// Once for each tap of a window too: one load and a few steps.
constexpr int kReadOften = 2 * kLoadCost - 1;

// Makes a view too dear for any repeated read, since its producers can write it for nothing.
constexpr int kBetterAssembled = kReadAgain;

int MapCost(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case kTan:
    case kAsin:
    case kAcos:
    case kAtan:
    case kAtan2:
    case kTanh:
    case kErf:
    case kPow:
    case kRem:
    case kExpm1:
    case kLog1p:
    case kPairToFloat:
      return 8;
    case kPairDivLow:
    case kPairDivHigh:
      return kReadOnce;
    case kSqrt:
    case kRsqrt:
    case kExp:
    case kLog:
    case kSin:
    case kCos:
    case kSigmoid:
    case kDiv:
      return 4;
    default:
      return 1;
  }
}

int Allowance(const Node& reader, const Node& operand) {
  if (const auto* conv = reader.As<op::Conv>()) return IsPointwise(*conv) ? kReadAgain : kReadOften;
  if (reader.Is<op::Pool>()) return kReadOften;
  if (reader.Is<op::MatMul>()) return kReadAgain;
  if (reader.Is<op::Concat>()) return kReadOnce;
  constexpr int kRepeatsThatCount = 4;
  const bool repeats = ElementCount(reader.shape) > kRepeatsThatCount * ElementCount(operand.shape);
  return repeats ? 2 * kReadAgain : kReadOnce;
}

}  // namespace

int OwnCost(const Graph& graph, const Node& node) {
  if (const auto* map = node.As<op::Map>()) return MapCost(map->op);
  if (node.Is<op::Dequantize>()) return 2;
  if (node.Is<op::Concat>()) return kBetterAssembled;
  if (const auto* transpose = node.As<op::Transpose>()) {
    const bool scatters_lanes = transpose->permutation.back() != node.rank() - 1;
    if (scatters_lanes && !graph[node.operands[0]].Is<op::Input>()) return kBetterAssembled;
  }
  return 1;
}

std::vector<Readers> FindReaders(const Graph& graph) {
  std::vector<Readers> readers(graph.size(), {.allowance = kReadOnce});
  for (int index = 0; index < graph.size(); ++index) {
    const Node& reader = graph.nodes()[index];
    for (const NodeId operand : reader.operands) {
      Readers& found = readers[operand.index];
      found.allowance = std::min(found.allowance, Allowance(reader, graph[operand]));
      if (found.last.index != index) ++found.count;
      found.last = {index};
    }
  }
  for (const NodeId result : graph.Results()) ++readers[result.index].count;
  for (Readers& found : readers) {
    if (found.count > 1) found.allowance = std::min(found.allowance, kReadAgain);
  }
  return readers;
}

}  // namespace kiln
