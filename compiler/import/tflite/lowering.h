#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/resources.h"
#include "compiler/import/tflite/tensor_values.h"

namespace kiln::tflite {

// Applies the table of operators to a model that has passed CheckSupported. Subgraphs are inlined
// at every call. Errors are left in the builder.
class Lowering {
 public:
  // `subgraph` is that of the entry point.
  Lowering(const Model& model, int subgraph, TensorValues& values, GraphBuilder& builder)
      : model_(model),
        values_(values),
        b_(builder),
        resources_(model, builder),
        running_subgraphs_{subgraph} {}

  void Lower(const std::vector<Position>& positions);
  // Returns the subgraph's outputs, or nothing after an error.
  std::vector<NodeId> Call(int subgraph, const std::vector<NodeId>& arguments);
  // GraphBuilder::Transpose, which gives the same node for the same arguments.
  NodeId Transposed(NodeId x, const Ints& permutation);

  const Model& model() const { return model_; }
  TensorValues& values() { return values_; }
  GraphBuilder& builder() { return b_; }
  Resources& resources() { return resources_; }

 private:
  void LowerOperator(Position position);
  void SetOrigin(std::string origin);
  // Loops multiply the work that a small file can ask for.
  bool CountWork(size_t steps);

  const Model& model_;
  TensorValues& values_;
  GraphBuilder& b_;
  Resources resources_;
  std::map<std::pair<NodeId, Ints>, NodeId> transposed_;
  std::set<int> running_subgraphs_;
  std::string origin_;
  int64_t work_ = 0;
};

}  // namespace kiln::tflite
