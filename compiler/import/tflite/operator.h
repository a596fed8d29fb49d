#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/tflite/flex_options.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/resources.h"
#include "compiler/import/tflite/tensor_values.h"
#include "compiler/lowering/fourier.h"

namespace kiln::tflite {

class Lowering;

// One node per output of an operator or subgraph.
using Outputs = std::vector<NodeId>;

// What an operator's Input gives: one part of a complex tensor, or the codes of a tensor that has a
// ByteScale.
enum class Part : uint8_t { kReal, kImaginary, kCodes };

struct CodedInput : ByteScale {
  NodeId codes;
};

// One node of the model, as its lowering sees it. Errors are left in the builder.
class Operator {
 public:
  // Makes the nodes of all inputs, so that their order does not depend on the lowering's.
  Operator(const OperatorInfo& info, Lowering& lowering, Part part);

  int version() const { return info_.version; }
  int input_count() const { return static_cast<int>(info_.inputs.size()); }
  int output_count() const { return static_cast<int>(info_.outputs.size()); }

  // Quantised tensors arrive as real numbers, unless the operator only moves their codes.
  NodeId Input(int index) const;
  std::optional<NodeId> OptionalInput(int index) const;
  std::vector<NodeId> Inputs() const;
  // What stands for 0 in the first output, in the form that Input gives.
  double zero() const;
  // Unset unless the input is present and has a ByteScale.
  std::optional<CodedInput> Codes(int index) const;
  Complex ComplexInput(int index) const;
  // Each pass through a loop gets the same node, and so shares one copy of its weights.
  NodeId TransposedInput(int index, const Ints& permutation) const;
  // The integers of a tensor, whether or not it is quantised.
  NodeId StoredInput(int index) const;
  // An input that must be known when compiling. `what` names it in the error.
  Ints ConstantInts(int index, const std::string& what) const;
  // As above, and there must be `count`. There are, even after an error.
  Ints ConstantInts(int index, const std::string& what, int64_t count) const;
  // The same, but the input may be known only when running.
  Sizes SizesOf(int index, const std::string& what, int64_t count) const;
  // See TensorValues::UpdateVariable.
  void UpdateVariable(int index, NodeId value) const;

  // Lowers the subgraph that the options name in this place.
  Outputs Call(size_t callee, const std::vector<NodeId>& arguments) const;
  // As Call, for one that counts only in the runs in which the bool scalar `condition` holds.
  Outputs CallIf(NodeId condition, size_t callee, const std::vector<NodeId>& arguments) const;
  const std::vector<int>& callees() const { return info_.callees; }
  Resources& resources() const;

  // What the file declares about an input or output that is present.
  const TensorInfo& DeclaredInput(int index) const { return model_.tensors[info_.inputs[index]]; }
  const TensorInfo& DeclaredOutput(int index = 0) const {
    return model_.tensors[info_.outputs[index]];
  }

  // The defaults if the file has no options of this kind.
  template <typename T>
  const T& Options() const {
    const void* options = info_.table->options();
    const bool present =
        options != nullptr && info_.table->options_type() == fb::OptionsTraits<T>::enum_value;
    return *static_cast<const T*>(present ? options : EmptyTable());
  }
  // The first `count` ints of the C structure that MediaPipe's operators store as their options.
  Ints CustomOptions(int count) const;
  FlexOptions NamedOptions() const { return {b_, info_.custom_options}; }

 private:
  static const void* EmptyTable();
  // Whether the input is there. If not, that is an error.
  bool Require(int index) const;

  const Model& model_;
  const OperatorInfo& info_;
  Lowering& lowering_;
  TensorValues& values_;
  GraphBuilder& b_;
  const Part part_;
};

// A fused activation.
NodeId Activate(GraphBuilder& b, NodeId x, fb::Activation activation);

// The second input, counted from the front and without repeats. A scalar has no axes to reduce.
Ints ReducedAxes(GraphBuilder& b, const Operator& op);

// Whether `x` has this rank. If not, that is an error about `what`.
bool RequireRank(GraphBuilder& b, NodeId x, int rank, const std::string& what);

enum class Results : uint8_t {
  // They are rounded to the output's type.
  kComputed,
  // They are copies of input values, or Operator::zero, and need rounding only where the scale
  // changes. Where it does not, the lowering may get codes.
  kMoved,
  // The operator has no output, and is there to change a variable. All others have at least one.
  kNone,
};

// What an operator does with complex64 tensors, each of which is held as two of floats.
enum class ComplexUse : uint8_t {
  kNone,
  // It only moves them, so it is lowered once for each Part.
  kMoves,
  // Its inputs may be complex.
  kTakes,
  // Its one output is complex, and its lowering returns the two parts.
  kGives,
};

// A row of the table of operators.
struct OperatorRule {
  const char* name;
  Outputs (*lower)(GraphBuilder& b, const Operator& op);
  Results results = Results::kComputed;
  ComplexUse complex = ComplexUse::kNone;
};

// The table, by name.
const std::map<std::string, OperatorRule>& Rules();
// The operators whose lowerings are right for bounded inputs.
const std::set<std::string>& BoundedOperators();

// Its sections, each beside its lowerings in the ops_*.cc of that name.
std::span<const OperatorRule> ControlRules();
std::span<const OperatorRule> DenseRules();
std::span<const OperatorRule> DetectionRules();
std::span<const OperatorRule> ElementwiseRules();
std::span<const OperatorRule> ImageRules();
std::span<const OperatorRule> IndexingRules();
std::span<const OperatorRule> RandomRules();
std::span<const OperatorRule> RecurrentRules();
std::span<const OperatorRule> ReductionRules();
std::span<const OperatorRule> SelectionRules();
std::span<const OperatorRule> ShapeRules();
std::span<const OperatorRule> SignalRules();
std::span<const OperatorRule> TransformRules();

}  // namespace kiln::tflite
