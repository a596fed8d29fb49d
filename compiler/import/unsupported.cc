#include "compiler/import/unsupported.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {
namespace {

constexpr size_t kMaxNodesPerLine = 8;

}  // namespace

void UnsupportedOperators::Add(const std::string& name, std::string node) {
  nodes_by_operator_[name].push_back(std::move(node));
}

absl::Status UnsupportedOperators::ToStatus() const {
  if (nodes_by_operator_.empty()) return absl::OkStatus();
  std::string message = "the model has unsupported operators:";
  for (const auto& [name, nodes] : nodes_by_operator_) {
    const auto shown = static_cast<std::ptrdiff_t>(std::min(nodes.size(), kMaxNodesPerLine));
    absl::StrAppend(&message, "\n  ", name, nodes.size() == 1 ? ": node " : ": nodes ",
                    absl::StrJoin(nodes.begin(), nodes.begin() + shown, ", "));
    if (nodes.size() > shown) absl::StrAppend(&message, " and ", nodes.size() - shown, " more");
  }
  return absl::UnimplementedError(message);
}

}  // namespace kiln
