#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/graph/builder.h"
#include "compiler/import/onnx/value.h"

namespace kiln::onnx {

class AttributeProto;
class GraphProto;

using Attributes = std::map<std::string, const AttributeProto*>;
// Unset where an optional input or output is left out.
using Values = std::vector<std::optional<Value>>;

// One use of an operator, as its lowering sees it. Errors go to the builder, and the getters then
// return something harmless.
//
// An input or attribute that the lowering never asks about is refused by Finish. So a feature of
// another opset or dialect cannot be overlooked and give a wrong answer.
class Call {
 public:
  // `wanted` says which outputs have a name.
  Call(GraphBuilder& b, int64_t opset, Values inputs, Attributes attributes,
       std::vector<bool> wanted);

  int64_t opset() const { return opset_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool Has(int input) const { return input < input_count() && inputs_[input].has_value(); }
  DataType type(int input);
  // See Value.
  std::optional<Encoding> narrow_type(int input);
  NodeId Input(int input);
  NodeId InputOfRank(int input, int least_rank, int most_rank);
  std::optional<NodeId> OptionalInput(int input);
  // The other getters take only tensors.
  Value AnyInput(int input);
  // Its `elements` are set, even after an error.
  Value Sequence(int input);
  // An input of which only the shape matters, or nothing.
  Shape InputShape(int input);
  Sizes InputSizes(int input);
  void IgnoreInput(int input);
  // Null unless the input is a MaxPool's indices, unchanged.
  const IndexSource* IndexSourceOf(int input);
  // The elements of an input that must be known when compiling. `what` names it in the error.
  Ints ConstantInts(int input, const std::string& what);
  int64_t ConstantInt(int input, const std::string& what);
  float ConstantFloat(int input, const std::string& what);
  // A list that is the attribute `name` in old opsets, and a constant input in new ones. Numbers
  // beyond 32 bits are saturated.
  std::optional<Ints> List(const std::string& name, int input);
  Ints RequiredList(const std::string& name, int input);
  // The same, but the input may be known only when running.
  Sizes RequiredSizes(const std::string& name, int input);

  bool Has(const std::string& attribute) const { return attributes_.contains(attribute); }
  // An attribute without a fallback is required.
  int64_t Int(const std::string& name, std::optional<int64_t> fallback = {});
  bool Flag(const std::string& name, bool fallback = false);
  float Float(const std::string& name, std::optional<float> fallback = {});
  std::string String(const std::string& name, const std::optional<std::string>& fallback = {});
  DataType Type(const std::string& name, std::optional<DataType> fallback = {});
  // A tensor or integers.
  Value TensorAttribute(const std::string& name);
  const GraphProto& Subgraph(const std::string& name);
  // Empty if absent.
  Ints IntList(const std::string& name);
  std::vector<float> FloatList(const std::string& name);
  std::vector<std::string> StringList(const std::string& name);
  // What a string attribute selects. The first choice is the default.
  template <typename T>
  T Choice(const std::string& name, std::initializer_list<std::pair<const char*, T>> choices) {
    const std::string chosen = String(name, choices.begin()->first);
    for (const auto& [text, value] : choices) {
      if (chosen == text) return value;
    }
    Refuse(b_, name + " '" + chosen + "'");
    return choices.begin()->second;
  }
  void IgnoreAttribute(const std::string& name);

  int output_count() const { return static_cast<int>(wanted_.size()); }
  bool Wants(int output) const { return output < output_count() && wanted_[output]; }
  // An output is bool if its node is. Otherwise it has the first input's type, unless given one.
  void SetOutput(int output, NodeId node, std::optional<DataType> type = {});
  // For an output that is set already.
  void SetIndexSource(int output, IndexSource source);
  // Gives the first output a type, and returns `node`.
  NodeId Typed(NodeId node, DataType type, std::optional<Encoding> narrow = {});

  // Makes a value of any kind the first output, and returns what the lowering should.
  NodeId Result(Value value);

  // Runs `lower` as if the call had these inputs. So a fused operator is written in a standard one.
  NodeId WithInputs(Values inputs, absl::FunctionRef<NodeId()> lower);

  // Takes the lowering's result as the first output, and returns them all.
  Values Finish(NodeId result) &&;
  Values Finish(const std::vector<Value>& results) &&;

 private:
  // A placeholder if the input is left out.
  Value Read(int input);
  // Null if the attribute is absent or of another kind.
  const AttributeProto* Find(const std::string& name, int kind, bool required = false);
  NodeId SingleElement(int input, const std::string& what);
  void RefuseUnreadInputs();
  Values TakeOutputs();

  GraphBuilder& b_;
  int64_t opset_;
  Values inputs_;
  Attributes attributes_;
  std::vector<bool> wanted_;
  std::set<int> read_inputs_;
  std::set<std::string> read_attributes_;
  std::optional<Value> result_;
  std::optional<DataType> result_type_;
  std::optional<Encoding> result_narrow_type_;
  Values outputs_;
};

}  // namespace kiln::onnx
