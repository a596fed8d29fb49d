#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/import/onnx/schedule.h"
#include "compiler/import/onnx/scope.h"
#include "compiler/import/refusal.h"

namespace kiln::onnx {

// The newest version of the standard operators whose meaning Kiln knows.
inline constexpr int64_t kNewestOpset = 29;

// The version of the standard operators that a model or function imports, or 0 if none.
int64_t StandardOpset(const google::protobuf::RepeatedPtrField<OperatorSetProto>& imports);

// Walks the nodes of a model, its subgraphs and its functions. A node's error goes to the refusal,
// and the walk goes on without the nodes that need it. Other errors stay in the builder.
class GraphLowering {
 public:
  // The model must outlive this.
  GraphLowering(GraphBuilder& b, const ModelProto& model, Refusal& refusal);

  // Lowers the nodes that the tensors `results` need, and returns those tensors.
  Values LowerNodes(const Nodes& nodes, const std::vector<std::string>& results, Scope& scope);

 private:
  class NodeSubgraphs;
  // Domain, name and overload.
  using FunctionKey = std::tuple<std::string, std::string, std::string>;

  const FunctionProto* FindFunction(const NodeProto& node) const;
  // Lists the unsupported operators among these nodes and the functions that they can reach.
  void NoteUnsupported(const Nodes& nodes, const std::vector<int>& indices);
  // The same for the graphs of a node that cannot be lowered, whichever of them would run.
  void NoteUnsupportedWithin(const NodeProto& node);
  // These add to what the limits bound, and return whether the builder is free of errors.
  bool CountNodes(int64_t count);
  bool CountInlinedBytes(uint64_t bytes);

  Values LowerNode(const NodeProto& node, const std::string& origin, Scope& scope);
  Values LowerOperator(const NodeProto& node, const std::string& origin, Values inputs,
                       Scope& scope);
  Values LowerFunction(const FunctionProto& function, const Values& inputs, Attributes attributes);

  GraphBuilder& b_;
  Refusal& refusal_;
  const int64_t model_opset_;
  std::map<FunctionKey, const FunctionProto*> functions_;
  std::set<const FunctionProto*> noted_functions_;
  std::set<const NodeProto*> noted_nodes_;
  // These bound what loops, and functions that call each other, can cost.
  int depth_ = 0;
  int64_t nodes_visited_ = 0;
  uint64_t inlined_bytes_ = 0;
};

}  // namespace kiln::onnx
