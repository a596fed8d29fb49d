#include "compiler/import/tflite/row_splices.h"

#include <algorithm>

#include "compiler/import/tflite/selection.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/recurrence.h"

namespace kiln::tflite {
namespace {

bool HasThreeInputs(const OperatorInfo& op, const char* name) {
  return op.name == name && op.inputs.size() == 3 && op.outputs.size() == 1 &&
         std::ranges::count(op.inputs, kOmitted) == 0;
}

bool JoinsThreeAlongRows(const OperatorInfo& op) {
  const fb::ConcatenationOptions* options = op.table->options_as_ConcatenationOptions();
  return HasThreeInputs(op, "CONCATENATION") &&
         (options == nullptr ||
          (options->axis() == 0 && options->activation() == fb::Activation::NONE));
}

bool IsConstantVector(GraphBuilder& b, NodeId x, int64_t count, int64_t value) {
  return b.IsConstant(x) && b.shape(x) == Shape{count} &&
         b.ConstantInts(x, "a slice") == Ints(count, value);
}

// The first of `count` integers, if the others are the constant `value`.
std::optional<NodeId> LeadingIndex(GraphBuilder& b, NodeId vector, int64_t count, int64_t value) {
  if (b.shape(vector) != Shape{count} || !IsInteger(b.type(vector))) return std::nullopt;
  NodeId index = vector;
  if (count > 1) {
    const Node joined = b.node(vector);
    if (!joined.Is<op::Concat>() || joined.operands.size() != 2 ||
        !IsConstantVector(b, joined.operands[1], count - 1, value)) {
      return std::nullopt;
    }
    index = joined.operands[0];
  }
  while (b.node(index).Is<op::Reshape>()) index = b.node(index).operands[0];
  return index;
}

}  // namespace

RowSplices FindRowSplices(const Model& model, const Subgraph& subgraph) {
  std::map<TensorId, int> readers;
  for (const TensorId id : subgraph.outputs) ++readers[id];
  for (const OperatorInfo& op : subgraph.operators) {
    for (const TensorId id : op.inputs) ++readers[id];
  }
  RowSplices splices;
  // By their outputs.
  std::map<TensorId, size_t> slices;
  for (size_t i = 0; i < subgraph.operators.size(); ++i) {
    const OperatorInfo& op = subgraph.operators[i];
    if (HasThreeInputs(op, "SLICE") && readers[op.outputs[0]] == 1) slices[op.outputs[0]] = i;
    if (!JoinsThreeAlongRows(op) || !slices.contains(op.inputs[0]) ||
        !slices.contains(op.inputs[2])) {
      continue;
    }
    const RowSplice splice = {slices[op.inputs[0]], slices[op.inputs[2]]};
    const TensorId list = subgraph.operators[splice.before].inputs[0];
    const TensorInfo& tensor = model.tensors[list];
    if (subgraph.operators[splice.after].inputs[0] != list || IsComplex(tensor) ||
        tensor.table->is_variable()) {
      continue;
    }
    splices.joins[i] = splice;
    splices.slices.insert({splice.before, splice.after});
  }
  return splices;
}

std::optional<NodeId> SpliceRow(GraphBuilder& b, TensorValues& values, const OperatorInfo& before,
                                TensorId row, const OperatorInfo& after) {
  const NodeId list = values.Get(before.inputs[0]);
  const int rank = b.rank(list);
  const std::optional<NodeId> end = LeadingIndex(b, values.Get(before.inputs[2]), rank, -1);
  const std::optional<NodeId> start = LeadingIndex(b, values.Get(after.inputs[1]), rank, 0);
  if (!end || !start || !IsConstantVector(b, values.Get(before.inputs[1]), rank, 0) ||
      !IsConstantVector(b, values.Get(after.inputs[2]), rank, -1)) {
    return std::nullopt;
  }
  const Node sum = b.node(*start);
  if (!Applies(sum, {ScalarOp::kAdd}) || sum.operands[0] != *end ||
      SoleValue(b.node(sum.operands[1])) != 1 || !IsRowOf(b, values.Get(row), list)) {
    return std::nullopt;
  }
  CheckWithin(b, *end, 0, b.extent(list, 0) - 1, "the index");
  return ReplaceRow(b, list, *end, values.Get(row));
}

}  // namespace kiln::tflite
