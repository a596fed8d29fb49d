#include "compiler/partition/inline_code.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/codegen/dialect.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Each element is read once. This only bounds the size of a kernel.
constexpr double kReadOnce = 32 * kOneLoad.Cost();
// By a few readers, or once for each block of a product's columns: two loads and a few steps.
constexpr double kReadAgain = 3 * kOneLoad.Cost();
// Once for each tap of a window too: one load and a few steps.
constexpr double kReadOften = 2 * kOneLoad.Cost() - kLanes;

// Makes a view too dear for any repeated read, since its producers can write it for nothing.
constexpr double kBetterAssembled = kReadAgain;

double ArithmeticOf(ScalarOp op) {
  using enum ScalarOp;
  if (IsAmong(op, {kPairDivLow, kPairDivHigh})) return kReadOnce;
  if (IsAmong(op, {kSqrt, kRsqrt, kExp, kLog, kSin, kCos, kSigmoid, kDiv})) return 4 * kLanes;
  const bool is_long = IsAmong(op, {kTan, kAsin, kAcos, kAtan, kAtan2, kTanh, kErf, kPow, kRem,
                                    kExpm1, kLog1p, kPairToFloat});
  return is_long ? 8 * kLanes : kLanes;
}

double Allowance(const Graph& graph, const Node& reader, const Node& operand) {
  if (const auto* conv = reader.As<op::Conv>()) return IsPointwise(*conv) ? kReadAgain : kReadOften;
  if (reader.Is<op::Pool, op::Suppress>()) return kReadOften;
  if (reader.Is<op::Search>() && &graph[reader.operands[0]] == &operand) return kReadOften;
  if (reader.Is<op::MatMul>()) return kReadAgain;
  if (reader.Is<op::Concat, op::Collected, op::Update>()) return kReadOnce;
  constexpr int kRepeatsThatCount = 4;
  const bool repeats = ElementCount(reader.shape) > kRepeatsThatCount * ElementCount(operand.shape);
  return repeats ? 2 * kReadAgain : kReadOnce;
}

}  // namespace

InlineCode OwnCode(const Graph& graph, const Node& node) {
  if (const auto* map = node.As<op::Map>()) return {0, ArithmeticOf(map->op)};
  if (node.Is<op::Dequantize>()) return {0, 2 * kLanes};
  // A loop, which is never worth repeating.
  if (node.Is<op::Search>()) return {0, 4 * kReadAgain};
  const auto* transpose = node.As<op::Transpose>();
  const bool scatters_lanes = transpose != nullptr &&
                              transpose->permutation.back() != node.rank() - 1 &&
                              !graph[node.operands[0]].Is<op::Input>();
  return {0, scatters_lanes || node.Is<op::Concat>() ? kBetterAssembled : kLanes};
}

InlineCode MeasureInline(const Graph& graph, const Fusion& fusion, std::vector<NodeId> results) {
  InlineCode code;
  std::set<NodeId> seen(fusion.anchors.begin(), fusion.anchors.end());
  for (std::vector<NodeId> pending = std::move(results); !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || fusion.reads.contains(id) || IsLiteral(graph[id])) continue;
    code.arithmetic += OwnCode(graph, graph[id]).arithmetic;
    if (graph[id].Is<op::Search>()) code.loads += static_cast<double>(TermsOf(graph, graph[id]));
    for (const NodeId operand : graph[id].operands) {
      if (fusion.reads.contains(operand)) ++code.loads;
      pending.push_back(operand);
    }
  }
  code.loads = std::max(code.loads, 1.0);
  return code;
}

std::vector<Readers> FindReaders(const Graph& graph) {
  std::vector<Readers> readers(graph.size(), {.allowance = kReadOnce});
  for (int index = 0; index < graph.size(); ++index) {
    const Node& reader = graph.nodes()[index];
    for (const NodeId operand : reader.operands) {
      Readers& found = readers[operand.index];
      found.allowance = std::min(found.allowance, Allowance(graph, reader, graph[operand]));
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
