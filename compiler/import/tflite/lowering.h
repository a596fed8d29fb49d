#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/refusal.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/resources.h"
#include "compiler/import/tflite/row_splices.h"
#include "compiler/import/tflite/tensor_values.h"

namespace kiln::tflite {

struct OperatorRule;

// Applies the table of operators to a model. Subgraphs are inlined at every call. Errors are left
// in the builder.
class Lowering {
 public:
  // `subgraph` is that of the entry point.
  Lowering(const Model& model, int subgraph, TensorValues& values, GraphBuilder& builder)
      : model_(model),
        values_(values),
        b_(builder),
        resources_(model, builder),
        running_subgraphs_{subgraph} {}

  // Lowers operators of the entry point, for which `refusal` has had NoteUnsupported. One's error
  // goes there too, and the others go on unless they need its results.
  void Lower(const std::vector<Position>& positions, Refusal& refusal);
  // Returns the subgraph's outputs, or nothing after an error.
  std::vector<NodeId> Call(int subgraph, const std::vector<NodeId>& arguments);
  // GraphBuilder::Transpose, which gives the same node for the same arguments.
  NodeId Transposed(NodeId x, const Ints& permutation);

  // Unset unless the tensor is complex. Its real part is in values().
  std::optional<NodeId> ImaginaryPartOf(TensorId id);
  // As GraphBuilder::Conditionally. What `build` lowers must not change a variable.
  void Conditionally(NodeId condition, absl::FunctionRef<void()> build);
  // If not, that is an error.
  bool MayChangeState();

  const Model& model() const { return model_; }
  TensorValues& values() { return values_; }
  GraphBuilder& builder() { return b_; }
  Resources& resources() { return resources_; }

 private:
  void LowerOperator(Position position);
  // The CONCATENATION at that position, with its slices.
  void LowerSplice(Position position, RowSplice splice);
  // The codes of the results, if the operator has a lowering that computes or moves those.
  std::optional<std::vector<NodeId>> ApplyToCodes(const OperatorRule& rule,
                                                  const OperatorInfo& info);
  // Returns the real parts, and keeps any imaginary ones.
  std::vector<NodeId> Apply(const OperatorRule& rule, const OperatorInfo& info);
  void SetOrigin(std::string origin);
  // Loops multiply the work that a small file can ask for.
  bool CountWork(size_t steps);

  const Model& model_;
  TensorValues& values_;
  GraphBuilder& b_;
  Resources resources_;
  std::map<std::pair<NodeId, Ints>, NodeId> transposed_;
  std::map<TensorId, NodeId> imaginary_parts_;
  bool is_conditional_ = false;
  std::set<int> running_subgraphs_;
  std::string origin_;
  int64_t work_ = 0;
};

}  // namespace kiln::tflite
