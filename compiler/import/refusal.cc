#include "compiler/import/refusal.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {
namespace {

constexpr size_t kMaxNodesPerLine = 8;
constexpr size_t kMaxCauses = 8;

std::string OperatorLine(const std::string& name, const std::vector<std::string>& nodes) {
  const auto shown = static_cast<std::ptrdiff_t>(std::min(nodes.size(), kMaxNodesPerLine));
  std::string line = absl::StrCat("  ", name, nodes.size() == 1 ? ": node " : ": nodes ",
                                  absl::StrJoin(nodes.begin(), nodes.begin() + shown, ", "));
  if (nodes.size() > shown) absl::StrAppend(&line, " and ", nodes.size() - shown, " more");
  return line;
}

}  // namespace

void Refusal::AddOperator(const std::string& name, std::string node) {
  nodes_by_operator_[name].push_back(std::move(node));
}

void Refusal::Add(const absl::Status& cause) {
  if (cause.ok() || absl::IsAborted(cause) || is_over_limit_) return;
  is_over_limit_ = absl::IsResourceExhausted(cause);
  const bool is_first = causes_.empty() && nodes_by_operator_.empty();
  if ((absl::IsInvalidArgument(cause) && !is_first) || std::ranges::count(causes_, cause) > 0) {
    return;
  }
  if (causes_.size() < kMaxCauses) {
    causes_.push_back(cause);
  } else {
    ++causes_left_out_;
  }
}

bool Refusal::Recover(GraphBuilder& b) {
  if (b.is_attempting()) return b.ok();
  Add(b.TakeError());
  return !is_over_limit_;
}

absl::Status Refusal::ToStatus() const {
  std::vector<std::string> lines;
  for (const absl::Status& cause : causes_) lines.emplace_back(cause.message());
  if (causes_left_out_ > 0) lines.push_back(absl::StrCat("and ", causes_left_out_, " more nodes"));
  if (!nodes_by_operator_.empty()) lines.emplace_back("the model has unsupported operators:");
  for (const auto& [name, nodes] : nodes_by_operator_) lines.push_back(OperatorLine(name, nodes));
  if (lines.empty()) return absl::OkStatus();
  const bool lacks_something =
      !nodes_by_operator_.empty() || std::ranges::any_of(causes_, absl::IsUnimplemented);
  return {lacks_something ? absl::StatusCode::kUnimplemented : causes_.front().code(),
          absl::StrJoin(lines, "\n")};
}

NodeId FailForEarlierCause(GraphBuilder& b) {
  return b.Fail("it needs a node that was refused", absl::StatusCode::kAborted);
}

}  // namespace kiln
