#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// Numbers tensors so that those with equal bytes get the same number. Most differ in their first
// bytes, and the rest of those is never read.
class ContentNumbers {
 public:
  size_t Of(std::span<const uint8_t> tensor) {
    const auto [known, is_new] =
        by_address_.try_emplace(std::pair(tensor.data(), tensor.size()), by_address_.size());
    if (!is_new) return known->second;
    const absl::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.size());
    const auto [alike, is_unlike] =
        by_start_.try_emplace(bytes.substr(0, kStartBytes), bytes, known->second);
    if (is_unlike) return known->second;
    if (alike->second.first.data() != nullptr) by_bytes_.insert(std::exchange(alike->second, {}));
    return known->second = by_bytes_.try_emplace(bytes, known->second).first->second;
  }

 private:
  static constexpr size_t kStartBytes = 256;

  absl::flat_hash_map<std::pair<const uint8_t*, size_t>, size_t> by_address_;
  // The first tensor that starts so, and its number, until a second moves it to `by_bytes_`.
  absl::flat_hash_map<absl::string_view, std::pair<absl::string_view, size_t>> by_start_;
  absl::flat_hash_map<absl::string_view, size_t> by_bytes_;
};

// Gives equal keys to nodes that compute the same value from the same operands.
class ValueKeys {
 public:
  std::string Of(const Node& node) {
    std::string key = ToString(node.primitive);
    absl::StrAppend(&key, " ", static_cast<int>(node.type));
    for (const int64_t extent : node.shape) absl::StrAppend(&key, ",", extent);
    const auto* constant = node.As<op::Constant>();
    if (constant == nullptr) return key;
    const auto& [tensor, packed, recipe] = *constant;
    if (tensor) absl::StrAppend(&key, "#", contents_.Of(tensor->bytes));
    if (packed) absl::StrAppend(&key, packed->DescribeView(), "#", contents_.Of(packed->storage()));
    if (recipe) absl::StrAppend(&key, "=", NumberOf(*recipe));
    return key;
  }

 private:
  size_t NumberOf(const Recipe& recipe) {
    if (const auto known = by_address_.find(&recipe); known != by_address_.end()) {
      return known->second;
    }
    std::string key = ToString(recipe.primitive) + Name(recipe.encoding);
    for (const Node& operand : recipe.operands) absl::StrAppend(&key, "(", Of(operand), ")");
    return by_address_[&recipe] = by_key_.try_emplace(key, by_key_.size()).first->second;
  }

  ContentNumbers contents_;
  absl::flat_hash_map<const Recipe*, size_t> by_address_;
  absl::flat_hash_map<std::string, size_t> by_key_;
};

}  // namespace

absl::StatusOr<Graph> MergeCommonSubexpressions(Graph graph) {
  ValueKeys keys;
  absl::flat_hash_map<std::string, NodeId> first_with_key(graph.size());
  return Rewrite(std::move(graph), [&](GraphBuilder&, const Site& site) -> std::optional<NodeId> {
    // Carried values that start alike need not stay so.
    if (IsLoopPrimitive(site.node)) return std::nullopt;
    std::string key = keys.Of(site.node);
    for (const NodeId operand : site.operands) absl::StrAppend(&key, "%", operand.index);
    const auto [first, is_new] = first_with_key.try_emplace(std::move(key), site.id);
    if (is_new) return std::nullopt;
    return site.became[first->second.index];
  });
}

}  // namespace kiln
