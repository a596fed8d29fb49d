#include <algorithm>
#include <utility>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/simplify.h"

namespace kiln {

absl::StatusOr<Graph> SplitWideConcats(Graph graph) {
  return Rewrite(std::move(graph), [](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    const auto* concat = site.node.As<op::Concat>();
    if (concat == nullptr || site.operands.size() <= kWidestConcat) return std::nullopt;
    std::vector<NodeId> parts = site.operands;
    while (parts.size() > kWidestConcat) {
      std::vector<NodeId> joined;
      for (auto first = parts.begin(); first != parts.end();) {
        const auto last = first + std::min<int64_t>(kWidestConcat, parts.end() - first);
        joined.push_back(b.Concat({first, last}, concat->axis));
        first = last;
      }
      parts = std::move(joined);
    }
    return b.Concat(std::move(parts), concat->axis);
  });
}

}  // namespace kiln
