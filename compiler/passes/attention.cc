#include "compiler/passes/attention.h"

#include <algorithm>
#include <limits>
#include <set>

#include "compiler/graph/ranges.h"

namespace kiln {
namespace {

using enum ScalarOp;

constexpr int64_t kFewQueries = 16;
constexpr int64_t kManyKeys = 256;
constexpr int64_t kMostKeysOfOneGroup = 4096;
constexpr double kNoLogit = -std::numeric_limits<double>::infinity();
// Bounds the search, and a kernel's source.
constexpr size_t kMostLogitNodes = 24;

class AttentionMatcher {
 public:
  explicit AttentionMatcher(const Graph& graph) : graph_(graph), readers_(graph.size()) {
    for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
      for (const NodeId operand : graph[id].operands) readers_[operand.index].push_back(id);
    }
    for (const NodeId result : graph.Results()) readers_[result.index].emplace_back();
  }

  std::optional<Attention> Match(NodeId result) {
    const Node& product = graph_[result];
    if (!product.Is<op::MatMul>() || product.type != ValueType::kFloat) return std::nullopt;
    found_ = {.result = result};
    inner_.clear();
    shape_ = graph_[product.operands[0]].shape;
    const int64_t queries = shape_.end()[-2];
    const int64_t keys = shape_.back();
    const bool has_own_batch =
        ElementCount(shape_) / keys == ElementCount(product.shape) / product.shape.back();
    if (keys == 1 || !has_own_batch || !MatchWeights(product.operands[0]) ||
        inner_.contains(product.operands[1])) {
      return std::nullopt;
    }
    found_.end = MatchEnd();
    found_.is_by_query = queries == 1 || (queries < kFewQueries && keys > kManyKeys);
    if (found_.is_by_query && !found_.end && keys > kMostKeysOfOneGroup) return std::nullopt;
    const NodeId transposed = graph_[found_.scores].operands[1];
    if (graph_[transposed].Is<op::Transpose>() && readers_[transposed.index].size() == 1) {
      inner_.insert(transposed);
    }
    const auto is_inside = [&](NodeId reader) {
      return reader == result || inner_.contains(reader);
    };
    for (const NodeId id : inner_) {
      if (!std::ranges::all_of(readers_[id.index], is_inside)) return std::nullopt;
    }
    found_.inner.assign(inner_.begin(), inner_.end());
    return found_;
  }

 private:
  // Whether it has an element for each batch, query and key.
  bool IsLikeScores(const Node& node) const {
    return node.rank() >= 2 && ElementCount(node.shape) == ElementCount(shape_) &&
           std::equal(shape_.end() - 2, shape_.end(), node.shape.end() - 2);
  }

  bool Is(NodeId id, double value) const { return SoleValue(graph_[id]) == value; }

  bool ReducesKeys(NodeId id, ScalarOp op) const {
    const auto* reduce = graph_[id].As<op::Reduce>();
    return reduce != nullptr && reduce->op == op && reduce->axes == Ints{graph_[id].rank() - 1};
  }

  // Whether `id` is `is_live ? kept : fill`, for one `is_live` throughout.
  bool MatchMask(NodeId id, NodeId kept, double fill) {
    const Node& node = graph_[id];
    if (!Applies(node, {kSelect}) || node.operands[1] != kept || !Is(node.operands[2], fill) ||
        found_.is_live.value_or(node.operands[0]) != node.operands[0]) {
      return false;
    }
    found_.is_live = node.operands[0];
    inner_.insert(id);
    return true;
  }

  bool MatchWeights(NodeId id) {
    for (; !Applies(graph_[id], {kDiv}); inner_.insert(id), id = Kept(id)) {
      const Node& node = graph_[id];
      if (!IsLikeScores(node) || inner_.size() > kMostLogitNodes) return false;
      if (node.Is<op::Reshape>()) continue;
      if (!Applies(node, {kSelect}) || !(Is(node.operands[1], 0) || Is(node.operands[2], 0)))
        return false;
      const NodeId condition = node.operands[0];
      if (Applies(graph_[condition], {kIsNan}) && graph_[condition].operands[0] == Kept(id)) {
        inner_.insert(condition);
      } else if (graph_[condition].shape.back() == 1) {
        found_.row_masks.push_back(id);
      } else if (!MatchMask(id, Kept(id), 0)) {
        return false;
      }
    }
    return IsLikeScores(graph_[id]) && MatchSoftmax(id);
  }

  NodeId Kept(NodeId id) const {
    const std::vector<NodeId>& operands = graph_[id].operands;
    return operands.size() == 1 ? operands[0] : operands[Is(operands[2], 0) ? 1 : 2];
  }

  bool MatchSoftmax(NodeId quotient) {
    const bool has_masked_weights = found_.is_live.has_value();
    const NodeId power = graph_[quotient].operands[0];
    const NodeId sum = graph_[quotient].operands[1];
    if (!Applies(graph_[power], {kExp}) || !ReducesKeys(sum, kAdd)) return false;
    const NodeId shifted = graph_[power].operands[0];
    if (!Applies(graph_[shifted], {kSub})) return false;
    const NodeId unmasked = graph_[shifted].operands[0];
    const NodeId largest = graph_[shifted].operands[1];
    if (!ReducesKeys(largest, kMax)) return false;
    found_.probabilities = quotient;
    found_.logits = graph_[largest].operands[0];
    inner_.insert({quotient, power, sum, shifted, largest});

    const NodeId terms = graph_[sum].operands[0];
    const Node& logits = graph_[found_.logits];
    if (found_.logits != unmasked) {
      // A length that is known only when running masks each use of the keys by itself.
      if (!has_masked_weights || !MatchMask(found_.logits, unmasked, kNoLogit) ||
          !MatchMask(terms, power, 0)) {
        return false;
      }
    } else if (terms != power ||
               (has_masked_weights && (logits.operands.size() != 3 ||
                                       !MatchMask(found_.logits, logits.operands[1], kNoLogit)))) {
      return false;
    }
    return MatchLogits();
  }

  // The latest product among what the logits are made of, and the nodes that follow from it.
  bool MatchLogits() {
    std::set<NodeId> pending = {found_.logits};
    std::vector<NodeId> met;
    while (!pending.empty() && met.size() < kMostLogitNodes) {
      const NodeId id = pending.extract(std::prev(pending.end())).value();
      const Node& node = graph_[id];
      if (!IsLikeScores(node)) continue;
      if (node.Is<op::Map, op::Reshape>()) {
        met.push_back(id);
        pending.insert(node.operands.begin(), node.operands.end());
      }
      if (!node.Is<op::MatMul>() || node.type != ValueType::kFloat) continue;
      found_.scores = id;
      std::set<NodeId> following = {id};
      for (auto later = met.rbegin(); later != met.rend(); ++later) {
        const auto follows = [&](NodeId operand) { return following.contains(operand); };
        if (std::ranges::any_of(graph_[*later].operands, follows)) following.insert(*later);
      }
      inner_.merge(following);
      return !found_.is_live || !inner_.contains(*found_.is_live);
    }
    return false;
  }

  // Null unless the node is ints in memory.
  const Tensor* IntsOf(NodeId id) const {
    const auto* constant = graph_[id].As<op::Constant>();
    return constant != nullptr && graph_[id].type == ValueType::kInt ? constant->tensor.get()
                                                                     : nullptr;
  }

  bool CountsAlong(NodeId id, int axis) const {
    const Tensor* ints = IntsOf(id);
    return ints != nullptr && ElementCount(graph_[id].shape) == graph_[id].shape.end()[axis] &&
           std::ranges::equal(ints->As<int32_t>(), AxisRange(0, graph_[id].shape.end()[axis]));
  }

  ValueRange RangeOf(NodeId id) {
    if (ranges_.empty()) ranges_ = FindValueRanges(graph_);
    return ranges_[id.index];
  }

  // The sum of a query's number and one that cannot make it wrap, or the same for all queries.
  bool NeverFalls(NodeId id) {
    const Node& node = graph_[id];
    if (node.shape.end()[-2] == 1) return true;
    return Applies(node, {kAdd}) && graph_[node.operands[0]].shape.end()[-2] == 1 &&
           CountsAlong(node.operands[1], -2) && RangeOf(node.operands[0]).IsWithin(-0x1p30, 0x1p30);
  }

  std::optional<Attention::End> MatchEnd() {
    const Node& logits = graph_[found_.logits];
    if (!Applies(logits, {kSelect}) || !Is(logits.operands[2], kNoLogit)) return std::nullopt;
    const Node& test = graph_[logits.operands[0]];
    if (!Applies(test, {kLess}) || !CountsAlong(test.operands[0], -1) ||
        graph_[test.operands[1]].shape.back() != 1 || test.shape.back() == 1 ||
        inner_.contains(test.operands[1]) || !NeverFalls(test.operands[1])) {
      return std::nullopt;
    }
    return Attention::End{test.operands[1], logits.operands[0]};
  }

  const Graph& graph_;
  // Empty until one is asked for, which few graphs do.
  std::vector<ValueRange> ranges_;
  // By node. A result has a reader that is no node.
  std::vector<std::vector<NodeId>> readers_;
  Attention found_;
  std::set<NodeId> inner_;
  // Of the weights.
  Shape shape_;
};

}  // namespace

std::vector<Attention> FindAttentions(const Graph& graph) {
  std::vector<Attention> attentions;
  AttentionMatcher matcher(graph);
  std::set<NodeId> results;
  for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
    if (ElementCount(graph[id].shape) == 0) continue;
    std::optional<Attention> found = matcher.Match(id);
    if (!found || results.contains(found->scores)) continue;
    results.insert(id);
    attentions.push_back(*std::move(found));
  }
  return attentions;
}

}  // namespace kiln
