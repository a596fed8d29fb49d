#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/graph/builder.h"

namespace kiln {

// Collects all that keeps a model from being imported, so that the user learns it at once. After a
// node is refused, an importer goes on with the nodes that do not need its results.
class Refusal {
 public:
  // `node` says where the unsupported operator is used, for example "12 (boxes)".
  void AddOperator(const std::string& name, std::string node);
  // An InvalidArgument counts only if it comes first, since it may follow from an earlier cause.
  // What FailForEarlierCause gives never counts.
  void Add(const absl::Status& cause);
  // Moves the builder's error here, if it has one. Returns whether the import may go on, which it
  // may not once it is over a limit.
  bool Recover(GraphBuilder& b);

  // OK if nothing was added. Otherwise a line for each cause, and then a heading and a line for
  // each operator. It is Unimplemented if any cause is, and else like the first.
  absl::Status ToStatus() const;

 private:
  std::vector<absl::Status> causes_;
  int causes_left_out_ = 0;
  bool is_over_limit_ = false;
  std::map<std::string, std::vector<std::string>> nodes_by_operator_;
};

// Fails a node that needs the result of one that was refused.
NodeId FailForEarlierCause(GraphBuilder& b);

}  // namespace kiln
