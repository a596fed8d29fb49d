#include "compiler/passes/embeddings.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/rewrite.h"

namespace kiln {

absl::StatusOr<Graph> TransposeEmbeddings(Graph graph) {
  std::vector<bool> are_tokens(graph.size());
  are_tokens[graph.inputs().front().node.index] = true;
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    const Node& node = site.node;
    const bool has_tokens =
        std::ranges::any_of(node.operands, [&](NodeId id) -> bool { return are_tokens[id.index]; });
    are_tokens[site.id.index] = has_tokens && node.type == ValueType::kInt;
    const auto* gather = node.As<op::Gather>();
    if (!has_tokens || gather == nullptr || gather->axis != 0 || !b.IsConstant(site.operands[0]) ||
        b.rank(site.operands[0]) != 2) {
      return std::nullopt;
    }
    const NodeId table = b.Transpose(site.operands[0], {1, 0});
    const NodeId columns = b.Gather(table, b.Reshape(site.operands[1], {-1}), 1);
    return b.Reshape(b.extent(columns, 1) > 1 ? b.Transpose(columns, {1, 0}) : columns, node.shape);
  });
}

}  // namespace kiln
