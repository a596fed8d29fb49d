#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <variant>

#include "compiler/import/onnx/call.h"
#include "compiler/import/onnx/onnx.pb.h"

namespace kiln::onnx {

// What the names in one graph, branch or function body stand for.
class Scope {
 public:
  // For a graph or a function's body. `arguments` are the attributes that the function was called
  // with, and `opset` is the version of the standard operators.
  explicit Scope(int64_t opset, Attributes arguments = {})
      : opset_(opset), arguments_(std::move(arguments)) {}
  // For a subgraph, which sees the names around it.
  explicit Scope(Scope* outer)
      : outer_(outer), opset_(outer->opset_), arguments_(outer->arguments_) {}

  int64_t opset() const { return opset_; }

  // No value stands for an optional input that a function was not given.
  void Define(const std::string& name, std::optional<Value> value);
  // For the output of a node that was refused. Finding it is FailForEarlierCause.
  void DefineRefused(const std::string& name);
  // They are decoded when first used, so the graph must outlive the scope.
  void DefineInitializers(const GraphProto& graph);

  // An unknown name is an error of the builder. The empty name has no value.
  std::optional<Value> Find(GraphBuilder& b, const std::string& name);

  // With references to the function's arguments resolved.
  Attributes AttributesOf(const NodeProto& node) const;

 private:
  struct Refused {};
  using Binding =
      std::variant<std::optional<Value>, Refused, const TensorProto*, const SparseTensorProto*>;

  static absl::StatusOr<Value> AddInitializer(GraphBuilder& b, const Binding& binding);

  Scope* outer_ = nullptr;
  int64_t opset_;
  Attributes arguments_;
  std::unordered_map<std::string, Binding> bindings_;
};

}  // namespace kiln::onnx
