#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"

namespace kiln::tflite {

// A model's resource variables, as states of the graph. A handle is a constant int, so it passes
// through subgraphs like any other value. Errors are left in the builder.
class Resources {
 public:
  // A container and a name in it. Both point into the model's file.
  using Key = std::pair<std::string_view, std::string_view>;

  explicit Resources(GraphBuilder& builder) : b_(builder) {}

  NodeId Handle(const Key& key);
  NodeId Read(NodeId handle);
  // Every value of one variable has the same shape.
  void Assign(NodeId handle, NodeId value);
  // What `assignments` assigns takes effect only in the first run after the state is zeroed.
  void Initialize(const std::function<void()>& assignments);

 private:
  struct Variable {
    NodeId state;
    NodeId value;
  };

  // Null after an error. The variable is unset until it is first assigned.
  std::optional<Variable>* Find(NodeId handle);
  // A bool that is false in the first run.
  NodeId HasRun();

  GraphBuilder& b_;
  std::map<Key, int64_t> numbers_;
  std::vector<std::optional<Variable>> variables_;
  std::optional<NodeId> has_run_;
  bool initializing_ = false;
};

}  // namespace kiln::tflite
