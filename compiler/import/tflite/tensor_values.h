#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// How an int8 or uint8 tensor with one scale is computed with: as codes from 0 to 255.
struct ByteScale {
  // A float, but factors between scales are worked out in doubles.
  double scale = 1;
  // The code of the real number 0.
  int zero = 0;
  // A code less the integer that the tensor stores.
  int offset = 0;

  bool operator==(const ByteScale&) const = default;
};

inline constexpr int kLargestCode = 255;

// Unset for any other tensor, or if its scale or zero point is absurd.
std::optional<ByteScale> ByteScaleOf(const TensorInfo& tensor);

// The node that holds each of a model's tensors. A quantised tensor is held as the real numbers
// that it stands for, so that any operator can be lowered in floats. One that has a ByteScale is
// also held as its codes, and the graph keeps only the form that is used. Errors are left in the
// builder.
class TensorValues {
 public:
  // The model is read from the builder's file.
  TensorValues(const Model& model, GraphBuilder& builder);

  // Constants and variables get their node on first use.
  NodeId Get(TensorId id);
  // As Get, but a quantised tensor's integers.
  NodeId GetStored(TensorId id);
  // These two are for a tensor that has a ByteScale.
  NodeId GetCodes(TensorId id);
  void SetCodes(TensorId id, NodeId codes);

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
  // What some quantised values were made from: the file's integers, or codes.
  std::map<TensorId, NodeId> stored_, codes_;
  // The op::State node of each variable.
  std::vector<std::optional<NodeId>> states_;
  const int64_t max_constant_bytes_;
  int64_t constant_bytes_ = 0;
};

}  // namespace kiln::tflite
