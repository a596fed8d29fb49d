#include "compiler/proof/work.h"

#include <algorithm>
#include <vector>

#include "compiler/graph/constants.h"
#include "compiler/graph/large_weights.h"
#include "compiler/graph/loops.h"

namespace kiln {
namespace {

// Of making, observing and perturbing one element of any node.
constexpr double kWorkPerElement = 16;
// Of combining one more element into a reduction, which is not vectorised.
constexpr double kWorkPerTerm = 8;

// Of computing a node once more in a loop, however small it is.
constexpr double kWorkPerRepeat = 2000;

constexpr double kMostWork = 1e10;
// 256 MiB, beside which a run holds a copy of one tensor.
constexpr int64_t kMostLiveElements = int64_t{1} << 26;

double WorkOf(const Graph& graph, const Node& node) {
  const auto elements = static_cast<double>(ElementCount(node.shape));
  if (elements == 0 || IsLargeWeights(node)) return 0;
  double each = kWorkPerElement;
  const auto terms = static_cast<double>(TermsOf(graph, node));
  if (node.Is<op::Conv, op::MatMul>()) each += terms;
  if (node.Is<op::Pool, op::Reduce, op::Search, op::Suppress>()) each += kWorkPerTerm * terms;
  double unpacked = 0;
  for (const NodeId operand : node.operands) {
    if (!IsLargeWeights(graph[operand])) continue;
    const Node weights = AsConstant(graph, graph[operand]);
    const Recipe* recipe = weights.As<op::Constant>()->recipe.get();
    const double read =
        node.Is<op::Gather>() ? elements : static_cast<double>(ElementCount(weights.shape));
    unpacked += read * (recipe == nullptr ? 1 : recipe->steps);
  }
  return elements * each + unpacked * kWorkPerElement;
}

// Constants count, since a run perturbs copies of them. Large weights count only while a node
// needs them whole.
int64_t PeakLiveElements(const Graph& graph) {
  const std::vector<int> last_use = FindLastUses(graph);
  std::vector<int64_t> freed_after(graph.size() + 1);
  int64_t live = 0;
  int64_t peak = 0;
  for (int i = 0; i < graph.size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (!IsLargeWeights(node) || last_use[i] == graph.size()) {
      freed_after[last_use[i]] += ElementCount(node.shape);
      live += ElementCount(node.shape);
    }
    int64_t unpacked = 0;
    for (size_t k = 0; k < node.operands.size() && !IsLargeWeights(node); ++k) {
      const Node& operand = graph[node.operands[k]];
      if (IsLargeWeights(operand) && !IsUsedInStrips(graph, node, k)) {
        unpacked += ElementCount(operand.shape);
      }
    }
    peak = std::max(peak, live + unpacked);
    live -= freed_after[i];
  }
  return peak;
}

}  // namespace

double InterpreterWork(const Graph& graph) {
  double work = 0;
  const LoopNest nest(graph);
  for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
    const double repeats = nest.Repeats(id);
    work += repeats * WorkOf(graph, graph[id]) + (repeats - 1) * kWorkPerRepeat;
  }
  return work;
}

bool IsCheapToInterpret(const Graph& graph) {
  return InterpreterWork(graph) <= kMostWork && PeakLiveElements(graph) <= kMostLiveElements;
}

}  // namespace kiln
