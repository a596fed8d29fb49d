#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/import/onnx/schedule.h"
#include "compiler/import/onnx/scope.h"

namespace kiln::onnx {

// The newest version of the standard operators whose meaning Kiln knows.
inline constexpr int64_t kNewestOpset = 29;

// The version of the standard operators that a model or function imports, or 0 if none.
int64_t StandardOpset(const google::protobuf::RepeatedPtrField<OperatorSetProto>& imports);

// Walks the nodes of a model, its branches and its functions. Errors go to the builder.
class GraphLowering {
 public:
  // The model must outlive this.
  GraphLowering(GraphBuilder& b, const ModelProto& model);

  // Lowers the nodes that the tensors `results` need, and returns those tensors.
  Values LowerNodes(const Nodes& nodes, const std::vector<std::string>& results, Scope& scope);

 private:
  // Domain, name and overload.
  using FunctionKey = std::tuple<std::string, std::string, std::string>;

  const FunctionProto* FindFunction(const NodeProto& node) const;
  absl::Status CheckSupported(const Nodes& nodes, const std::vector<int>& schedule) const;

  void LowerNode(const NodeProto& node, const std::string& origin, Scope& scope);
  Values LowerFunction(const FunctionProto& function, const Values& inputs, Attributes attributes);
  NodeId LowerIf(Call& call, const std::string& origin, Scope& scope);
  std::vector<Value> LowerBranch(const GraphProto& branch, Scope& outer);

  GraphBuilder& b_;
  const int64_t model_opset_;
  std::map<FunctionKey, const FunctionProto*> functions_;
  // These bound what functions that call each other can cost.
  int depth_ = 0;
  int64_t nodes_visited_ = 0;
  uint64_t inlined_bytes_ = 0;
};

}  // namespace kiln::onnx
