// Sequences and optionals. What they hold is known when compiling, so they cost nothing to run.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

// Input `input` as a position among `count`, which may count from the end of `length` elements.
// The last one if the input is left out.
int64_t ReadPosition(GraphBuilder& b, Call& call, int input, int64_t length, int64_t count) {
  const int64_t given = call.Has(input) ? call.ConstantInt(input, "the position") : count - 1;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position >= count) {
    b.Fail(absl::StrCat("position ", given, " is outside a sequence of ", length));
  }
  return position;
}

NodeId LowerSequenceEmpty(GraphBuilder& /*b*/, Call& call) {
  return call.Result(SequenceValue({}, call.Type("dtype", DataType::kFloat32)));
}

NodeId LowerSequenceConstruct(GraphBuilder& b, Call& call) {
  std::vector<NodeId> elements;
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.type(i) != call.type(0)) return b.Fail("the elements differ in dtype");
    elements.push_back(call.Input(i));
  }
  return call.Result(SequenceValue(std::move(elements), call.type(0)));
}

NodeId LowerSequenceInsert(GraphBuilder& b, Call& call) {
  const Value sequence = call.Sequence(0);
  std::vector<NodeId> elements = *sequence.elements;
  const int64_t position = ReadPosition(b, call, 2, std::ssize(elements), std::ssize(elements) + 1);
  if (!elements.empty() && call.type(1) != sequence.type) b.Fail("the elements differ in dtype");
  if (b.ok()) elements.insert(elements.begin() + position, call.Input(1));
  return call.Result(SequenceValue(std::move(elements), call.type(1)));
}

NodeId LowerSequenceErase(GraphBuilder& b, Call& call) {
  const Value sequence = call.Sequence(0);
  std::vector<NodeId> elements = *sequence.elements;
  const int64_t position = ReadPosition(b, call, 1, std::ssize(elements), std::ssize(elements));
  if (b.ok()) elements.erase(elements.begin() + position);
  return call.Result(SequenceValue(std::move(elements), sequence.type));
}

NodeId LowerSequenceAt(GraphBuilder& b, Call& call) {
  const Value sequence = call.Sequence(0);
  const int64_t length = std::ssize(*sequence.elements);
  const NodeId required = call.Input(1);
  const int64_t position = ReadPosition(b, call, 1, length, length);
  return b.ok() ? call.Typed((*sequence.elements)[position], sequence.type) : required;
}

NodeId LowerSequenceLength(GraphBuilder& b, Call& call) {
  return call.Typed(b.Integers({std::ssize(*call.Sequence(0).elements)}, {}), DataType::kInt64);
}

NodeId LowerConcatFromSequence(GraphBuilder& b, Call& call) {
  const Value sequence = call.Sequence(0);
  const int64_t axis = call.Int("axis");
  const NodeId joined = call.Flag("new_axis") ? Stack(b, *sequence.elements, axis)
                                              : b.Concat(*sequence.elements, axis);
  return call.Typed(joined, sequence.type);
}

// The input 'split' lists the parts' sizes, or is the size of all but the last.
Ints PartSizes(GraphBuilder& b, Call& call, int64_t extent) {
  Ints sizes = call.List("split", 1).value_or(Ints{1});
  if (call.Has(1) && !call.InputShape(1).empty()) return sizes;
  if (!b.ok() || sizes[0] < 1 || extent / sizes[0] > kMaxNodes) return {};
  const int64_t size = sizes[0];
  sizes.assign(extent / size, size);
  if (extent % size != 0) sizes.push_back(extent % size);
  return sizes;
}

NodeId LowerSplitToSequence(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const int64_t axis = call.Int("axis", 0);
  const int64_t extent = b.extent(x, axis);
  const bool keeps_axis = call.Flag("keepdims", true) || call.Has(1);
  std::vector<NodeId> parts = Split(b, x, axis, ToSizes(PartSizes(b, call, extent)));
  for (NodeId& part : parts) part = keeps_axis ? part : Squeeze(b, part, {axis});
  return call.Result(SequenceValue(std::move(parts), call.type(0)));
}

bool HoldsValue(Call& call) {
  return call.Has(0) && call.AnyInput(0).kind != Value::Kind::kEmptyOptional;
}

NodeId LowerOptional(GraphBuilder& /*b*/, Call& call) {
  call.IgnoreAttribute("type");
  return call.Result(call.Has(0) ? call.AnyInput(0) : Value{.kind = Value::Kind::kEmptyOptional});
}

NodeId LowerOptionalHasElement(GraphBuilder& b, Call& call) {
  return b.Scalar(HoldsValue(call) ? 1 : 0, ValueType::kBool);
}

NodeId LowerOptionalGetElement(GraphBuilder& b, Call& call) {
  return HoldsValue(call) ? call.Result(call.AnyInput(0)) : b.Fail("the optional is empty");
}

}  // namespace

OperatorTable SequenceOperators() {
  return {
      {"ConcatFromSequence", LowerConcatFromSequence},
      {"Optional", LowerOptional},
      {"OptionalGetElement", LowerOptionalGetElement},
      {"OptionalHasElement", LowerOptionalHasElement},
      {"SequenceAt", LowerSequenceAt},
      {"SequenceConstruct", LowerSequenceConstruct},
      {"SequenceEmpty", LowerSequenceEmpty},
      {"SequenceErase", LowerSequenceErase},
      {"SequenceInsert", LowerSequenceInsert},
      {"SequenceLength", LowerSequenceLength},
      {"SplitToSequence", LowerSplitToSequence},
  };
}

}  // namespace kiln::onnx
