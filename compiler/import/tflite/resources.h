#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// A model's resource variables, as states of the graph. A handle is a constant int, so it passes
// through subgraphs like any other value. The entry points of a model share them by name. Errors
// are left in the builder.
class Resources {
 public:
  // A container and a name in it. Both point into the model's file.
  using Key = std::pair<std::string_view, std::string_view>;

  Resources(const Model& model, GraphBuilder& builder) : model_(model), b_(builder) {}

  NodeId Handle(const Key& key);
  // `declared` gives the type and shape of a variable that only another entry point assigns.
  NodeId Read(NodeId handle, const TensorInfo& declared);
  // Every value of one variable has the same shape.
  void Assign(NodeId handle, NodeId value);
  // What `assignments` assigns takes effect only in the first run, of any entry point that calls
  // these subgraphs once, after the state is zeroed.
  void Initialize(const std::vector<int>& callees, const std::function<void()>& assignments);

 private:
  struct Variable {
    // Empty unless the model shares its state.
    std::string shared_name;
    // Unset until it is first used.
    std::optional<NodeId> state;
    NodeId value;
  };

  // Null after an error.
  Variable* Find(NodeId handle);
  // A bool that is false until a run has initialised with these subgraphs.
  NodeId HasRun(const std::vector<int>& callees);
  // Whether no entry point can touch a variable before these subgraphs have initialised it.
  bool ComesFirstEverywhere(const std::vector<int>& callees) const;

  const Model& model_;
  GraphBuilder& b_;
  std::map<Key, int64_t> numbers_;
  std::vector<Variable> variables_;
  std::map<std::vector<int>, NodeId> has_run_;
  // The subgraphs that are initialising, if any are.
  std::optional<std::vector<int>> initializing_;
};

}  // namespace kiln::tflite
