#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace kiln {

// Collects what a model needs and Kiln lacks, so that the user learns all of it at once.
class UnsupportedOperators {
 public:
  // `node` says where the operator is used, for example "12 (boxes)".
  void Add(const std::string& name, std::string node);

  // OK if nothing was added. Otherwise Unimplemented: a heading, then one line per operator.
  absl::Status ToStatus() const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_by_operator_;
};

}  // namespace kiln
