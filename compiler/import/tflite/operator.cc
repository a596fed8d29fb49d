#include "compiler/import/tflite/operator.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/lowering.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {

Operator::Operator(const OperatorInfo& info, Lowering& lowering, Part part)
    : model_(lowering.model()),
      info_(info),
      lowering_(lowering),
      values_(lowering.values()),
      b_(lowering.builder()),
      part_(part) {
  for (const TensorId id : info.inputs) {
    if (id != kOmitted) values_.Get(id);
  }
}

bool Operator::Require(int index) const {
  if (!OptionalInput(index)) b_.Fail(absl::StrCat("input ", index, " is missing"));
  return b_.ok();
}

NodeId Operator::Input(int index) const {
  const std::optional<NodeId> input = OptionalInput(index);
  return Require(index) && input ? *input : b_.Scalar(0);
}

Complex Operator::ComplexInput(int index) const {
  const NodeId real = Input(index);
  return {real, b_.ok() ? lowering_.ImaginaryPartOf(info_.inputs[index]) : std::nullopt};
}

std::optional<NodeId> Operator::OptionalInput(int index) const {
  if (index >= input_count() || info_.inputs[index] == kOmitted) return std::nullopt;
  const TensorId id = info_.inputs[index];
  const NodeId real = values_.Get(id);
  if (part_ == Part::kCodes && ByteScaleOf(model_.tensors[id])) return values_.GetCodes(id);
  return part_ == Part::kImaginary ? lowering_.ImaginaryPartOf(id).value_or(real) : real;
}

double Operator::zero() const {
  return part_ == Part::kCodes ? ByteScaleOf(DeclaredOutput()).value_or(ByteScale()).zero : 0;
}

std::optional<CodedInput> Operator::Codes(int index) const {
  const std::optional<ByteScale> bytes =
      OptionalInput(index) ? ByteScaleOf(DeclaredInput(index)) : std::nullopt;
  if (!bytes) return std::nullopt;
  return CodedInput{*bytes, values_.GetCodes(info_.inputs[index])};
}

std::vector<NodeId> Operator::Inputs() const {
  std::vector<NodeId> inputs;
  for (int i = 0; i < input_count(); ++i) inputs.push_back(Input(i));
  return inputs;
}

NodeId Operator::TransposedInput(int index, const Ints& permutation) const {
  return lowering_.Transposed(Input(index), permutation);
}

NodeId Operator::StoredInput(int index) const {
  return Require(index) ? values_.GetStored(info_.inputs[index]) : b_.Scalar(0);
}

Ints Operator::ConstantInts(int index, const std::string& what) const {
  return b_.ConstantInts(StoredInput(index), what);
}

Ints Operator::ConstantInts(int index, const std::string& what, int64_t count) const {
  if (!b_.IsConstant(StoredInput(index))) b_.RefuseUnknown(what);
  return ShapeFor(SizesOf(index, what, count));
}

Sizes Operator::SizesOf(int index, const std::string& what, int64_t count) const {
  Sizes values = b_.SizesOf(StoredInput(index), what);
  if (std::ssize(values) != count) {
    b_.Fail(absl::StrCat(what, " must be ", count, " numbers, not ", values.size()));
  }
  values.resize(count);
  return values;
}

void Operator::UpdateVariable(int index, NodeId value) const {
  if (Require(index) && lowering_.MayChangeState())
    values_.UpdateVariable(info_.inputs[index], value);
}

Outputs Operator::Call(size_t callee, const std::vector<NodeId>& arguments) const {
  if (callee >= info_.callees.size()) b_.Fail("its options name no subgraph");
  return b_.ok() ? lowering_.Call(info_.callees[callee], arguments) : Outputs{};
}

Outputs Operator::CallIf(NodeId condition, size_t callee,
                         const std::vector<NodeId>& arguments) const {
  Outputs results;
  lowering_.Conditionally(condition, [&] { results = Call(callee, arguments); });
  return results;
}

Resources& Operator::resources() const { return lowering_.resources(); }

Ints Operator::CustomOptions(int count) const {
  std::vector<int32_t> values(count);
  if (info_.custom_options.size() < count * sizeof(int32_t)) {
    b_.Fail(
        absl::StrCat("the custom options are too short: ", info_.custom_options.size(), " bytes"));
  } else {
    std::memcpy(values.data(), info_.custom_options.data(), count * sizeof(int32_t));
  }
  return {values.begin(), values.end()};
}

const void* Operator::EmptyTable() {
  // A vtable without fields, then the table, which holds the distance back to it.
  alignas(int32_t) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return &kBytes[4];
}

const std::map<std::string, OperatorRule>& Rules() {
  static const auto kTable = [] {
    std::map<std::string, OperatorRule> table;
    for (const auto section :
         {ControlRules(), DenseRules(), DetectionRules(), ElementwiseRules(), ImageRules(),
          IndexingRules(), RandomRules(), RecurrentRules(), ReductionRules(), SelectionRules(),
          ShapeRules(), SignalRules(), TransformRules()}) {
      for (const OperatorRule& rule : section) table.emplace(rule.name, rule);
    }
    return table;
  }();
  return kTable;
}

NodeId Activate(GraphBuilder& b, NodeId x, fb::Activation activation) {
  switch (activation) {
    case fb::Activation::NONE:
      return x;
    case fb::Activation::RELU:
      return Relu(b, x);
    case fb::Activation::RELU_N1_TO_1:
      return Clamp(b, x, -1, 1);
    case fb::Activation::RELU6:
      return Clamp(b, x, 0, 6);
    case fb::Activation::TANH:
      return Tanh(b, x);
    default:
      return b.Fail(
          absl::StrCat("fused activation ", static_cast<int>(activation), " is not supported"),
          absl::StatusCode::kUnimplemented);
  }
}

Ints ReducedAxes(GraphBuilder& b, const Operator& op) {
  const int rank = b.rank(op.Input(0));
  if (rank == 0) return {};
  Ints axes = op.ConstantInts(1, "the axes");
  for (int64_t& axis : axes) axis = b.Axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

bool RequireRank(GraphBuilder& b, NodeId x, int rank, const std::string& what) {
  if (b.rank(x) != rank) {
    b.Fail(absl::StrCat(what, " must have rank ", rank, ", not shape ", ToString(b.shape(x))));
  }
  return b.ok();
}

const std::set<std::string>& BoundedOperators() {
  // clang-format off
  static const auto* const kNames = new std::set<std::string>{
      "ABS", "ADD", "ADD_N", "ARG_MAX", "ARG_MIN", "ATAN2", "AVERAGE_POOL_2D", "BATCH_MATMUL",
      "BITWISE_XOR", "BROADCAST_TO", "CAST", "CEIL", "CONCATENATION", "CONV_2D", "CONV_3D", "COS",
      "CUMSUM", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DEQUANTIZE", "DIV", "ELU",
      "EMBEDDING_LOOKUP", "EQUAL", "EXP", "EXPAND_DIMS", "FAKE_QUANT", "FLOOR", "FLOOR_DIV",
      "FLOOR_MOD", "FULLY_CONNECTED", "GATHER", "GATHER_ND", "GELU", "GREATER", "GREATER_EQUAL",
      "HARD_SWISH", "L2_NORMALIZATION", "L2_POOL_2D", "LEAKY_RELU", "LESS", "LESS_EQUAL", "LOG",
      "LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR", "LOGISTIC", "LOG_SOFTMAX", "MAXIMUM",
      "MAX_POOL_2D", "MEAN", "MINIMUM", "MIRROR_PAD", "MUL", "NEG", "NON_MAX_SUPPRESSION_V4",
      "NON_MAX_SUPPRESSION_V5", "NOT_EQUAL", "ONE_HOT", "PACK", "PAD", "PADV2", "POW", "PRELU",
      "QUANTIZE", "RANK", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD",
      "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "RESHAPE", "RESIZE_BILINEAR",
      "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2", "RIGHT_SHIFT", "ROUND", "RSQRT", "SCATTER_ND",
      "SELECT", "SELECT_V2", "SHAPE", "SIGN", "SIN", "SLICE", "SOFTMAX", "SPLIT", "SPLIT_V", "SQRT",
      "SQUARE", "SQUARED_DIFFERENCE", "SQUEEZE", "STRIDED_SLICE", "SUB", "SUM", "TANH", "TILE",
      "TOPK_V2", "TRANSPOSE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN",
      "UNPACK", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN", "UNSORTED_SEGMENT_PROD",
      "UNSORTED_SEGMENT_SUM", "WHERE", "ZEROS_LIKE",
  };
  // clang-format on
  return *kNames;
}

}  // namespace kiln::tflite
