#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// The node that holds each of a model's tensors. A quantised tensor is held as the real numbers
// that it stands for, so that operators are lowered once, in floats. Errors are left in the
// builder.
class TensorValues {
 public:
  // The model is read from the builder's file.
  TensorValues(const Model& model, GraphBuilder& builder);

  // Constants and variables get their node on first use.
  NodeId Get(TensorId id);
  // As Get, but a quantised tensor's integers.
  NodeId GetStored(TensorId id);

  // Sets a value that is already one that the tensor can hold. Ints count as stored integers.
  void Set(TensorId id, NodeId value);
  // Sets the result of arithmetic: it is rounded and saturated if the tensor is quantised, and
  // wraps around if that holds narrow integers.
  void SetComputed(TensorId id, NodeId value);
  // Gives a variable the value that later operators and the next run see. Other tensors keep
  // theirs.
  void UpdateVariable(TensorId id, NodeId value);

 private:
  NodeId MakeSource(TensorId id);
  NodeId MakeConstant(TensorId id);
  NodeId DequantizeBlocks(TensorId id, NodeId codes, const fb::BlockScheme& scheme);
  // The constant that the subgraph of `user` knows by that number, if it can hold parameters.
  std::optional<TensorId> FindParameters(TensorId user, int64_t number) const;
  ValueType HeldType(TensorId id) const;

  const Model& model_;
  GraphBuilder& b_;
  std::vector<std::optional<NodeId>> values_;
  // The op::State node of each variable.
  std::vector<std::optional<NodeId>> states_;
  const int64_t max_constant_bytes_;
  int64_t constant_bytes_ = 0;
};

}  // namespace kiln::tflite
