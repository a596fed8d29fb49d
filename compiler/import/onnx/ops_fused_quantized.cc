// The operators that ONNX Runtime's quantiser writes. Most are a standard operator between a
// dequantisation and a quantisation.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/quantized.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

// What an input stands for. Its scale and zero point follow it.
NodeId RealInput(GraphBuilder& b, Call& call, int input) {
  return Dequantize(b, call.Input(input), {call.Input(input + 1), ZeroPoint(b, call, input + 2)});
}

// By the input `scale` and the zero point after it. Without that, it has the first input's type.
NodeId QuantizedResult(GraphBuilder& b, Call& call, NodeId real, int scale) {
  const DataType type = call.type(call.Has(scale + 1) ? scale + 1 : 0);
  const Quantization quantization = {call.Input(scale), ZeroPoint(b, call, scale + 1)};
  return call.Typed(Quantize(b, real, quantization, RangeOf(type)), type);
}

// The same for a sum.
NodeId RequantizedResult(GraphBuilder& b, Call& call, const std::vector<ScaledTerm>& terms,
                         int scale) {
  const DataType type = call.type(call.Has(scale + 1) ? scale + 1 : 0);
  const Quantization quantization = {call.Input(scale), ZeroPoint(b, call, scale + 1)};
  return call.Typed(Requantize(b, terms, quantization, RangeOf(type)), type);
}

NodeId LowerQLinearAdd(GraphBuilder& b, Call& call) {
  std::vector<ScaledTerm> terms;
  for (const int input : {0, 3}) {
    const Factor x = ReadFactor(b, call, input, input + 2, 0);
    terms.push_back({x.codes, b.Reshape(call.Input(input + 1), {}), x.zero_point});
  }
  return RequantizedResult(b, call, terms, 6);
}

NodeId LowerQLinearMul(GraphBuilder& b, Call& call) {
  const NodeId x = RealInput(b, call, 0);
  return QuantizedResult(b, call, Mul(b, x, RealInput(b, call, 3)), 6);
}

// The standard operator `name`, which has its channels first.
NodeId LowerQLinearUnary(GraphBuilder& b, Call& call, const std::string& name) {
  const bool is_last = call.Flag("channels_last");
  const NodeId x = RealInput(b, call, 0);
  const NodeId y = LowerAs(b, call, name, {Value{is_last ? ToChannelsFirst(b, x) : x}});
  return QuantizedResult(b, call, is_last ? ToChannelsLast(b, y) : y, 3);
}

NodeId LowerQLinearAveragePool(GraphBuilder& b, Call& call) {
  return LowerQLinearUnary(b, call, "AveragePool");
}

NodeId LowerQLinearGlobalAveragePool(GraphBuilder& b, Call& call) {
  return LowerQLinearUnary(b, call, "GlobalAveragePool");
}

NodeId LowerQLinearLeakyRelu(GraphBuilder& b, Call& call) {
  return LowerQLinearUnary(b, call, "LeakyRelu");
}

NodeId LowerQLinearSigmoid(GraphBuilder& b, Call& call) {
  return LowerQLinearUnary(b, call, "Sigmoid");
}

// `opset` is that of the Softmax that it stands for. Before 13, the axes from `axis` on are one.
NodeId LowerQLinearSoftmax(GraphBuilder& b, Call& call) {
  const NodeId x = RealInput(b, call, 0);
  const int64_t axis = call.Int("axis", -1);
  const NodeId y =
      call.Int("opset") < 13 ? Softmax(b, Flatten(b, x, axis), 1) : Softmax(b, x, axis);
  return QuantizedResult(b, call, b.Reshape(y, b.shape(x)), 3);
}

NodeId LowerQLinearConcat(GraphBuilder& b, Call& call) {
  std::vector<NodeId> parts;
  for (int input = 2; input < call.input_count(); input += 3) {
    parts.push_back(RealInput(b, call, input));
  }
  return QuantizedResult(b, call, b.Concat(parts, call.Int("axis")), 0);
}

NodeId LowerQLinearWhere(GraphBuilder& b, Call& call) {
  const NodeId chosen =
      b.Map(ScalarOp::kSelect, {call.Input(0), RealInput(b, call, 1), RealInput(b, call, 4)});
  return QuantizedResult(b, call, chosen, 7);
}

// The standard operator `name`, on a first input and a result that have their channels last.
NodeId LowerChannelsLast(GraphBuilder& b, Call& call, const std::string& name) {
  const Value image = {ToChannelsFirst(b, call.Input(0)), call.type(0)};
  if (!b.ok()) return image.node;
  Values inputs = AllInputs(call);
  inputs[0] = image;
  return ToChannelsLast(b, LowerAs(b, call, name, std::move(inputs)));
}

NodeId LowerNhwcMaxPool(GraphBuilder& b, Call& call) {
  return LowerChannelsLast(b, call, "MaxPool");
}

NodeId LowerQLinearConvOfEitherLayout(GraphBuilder& b, Call& call) {
  if (call.Flag("channels_last")) return LowerChannelsLast(b, call, "QLinearConv");
  return Operators().at("QLinearConv")(b, call);
}

NodeId LowerQGemm(GraphBuilder& b, Call& call) {
  const bool transposes = call.Flag("transB");
  Factor x = ReadFactor(b, call, 0, 2, 0);
  Factor weights = ReadFactor(b, call, 3, 5, transposes ? 0 : 1);
  if (call.Flag("transA")) x.codes = b.Transpose(x.codes, {1, 0});
  if (transposes) weights.codes = b.Transpose(weights.codes, {1, 0});
  x.zero_point = b.Reshape(x.zero_point, {});
  weights.zero_point = b.Reshape(weights.zero_point, {-1});
  NodeId sums = IntegerMatMul(b, x, weights);
  if (call.Has(6)) sums = Add(b, sums, call.Input(6));
  const NodeId scale = Mul(b, Mul(b, call.Input(1), call.Input(4)), call.Float("alpha", 1));
  return call.Has(7) ? RequantizedResult(b, call, {{sums, scale}}, 7)
                     : call.Typed(RealValue(b, {sums, scale}), DataType::kFloat32);
}

// The inputs that go with the 8-bit weights of a product, which are input 1.
struct WeightInputs {
  int scale, zero_point, bias;
};

NodeId ScaledProduct(GraphBuilder& b, Call& call, Factor x, NodeId scale, WeightInputs inputs) {
  const NodeId sums = IntegerMatMul(b, x, ReadFactor(b, call, 1, inputs.zero_point, -1));
  const NodeId real = RealValue(b, {sums, Mul(b, scale, call.Input(inputs.scale))});
  return call.Typed(call.Has(inputs.bias) ? Add(b, real, call.Input(inputs.bias)) : real,
                    call.type(inputs.scale));
}

NodeId LowerMatMulIntegerToFloat(GraphBuilder& b, Call& call) {
  return ScaledProduct(b, call, ReadFactor(b, call, 0, 4, -2), call.Input(2), {3, 5, 6});
}

NodeId LowerDynamicQuantizeMatMul(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Quantization quantization = DynamicQuantization(b, x);
  const NodeId stored = Quantize(b, x, quantization, RangeOf(DataType::kUint8));
  return ScaledProduct(b, call, {stored, quantization.zero_point}, quantization.scale, {2, 3, 4});
}

// Only the weights are quantised here. They are stored transposed, with scales for each direction
// or for each of its columns.
NodeId LowerDynamicQuantizeLstm(GraphBuilder& b, Call& call) {
  constexpr int kLstmInputs = 8;
  Values inputs = AllInputs(call);
  inputs.resize(kLstmInputs);
  for (const int weights : {1, 2}) {
    const NodeId stored = call.InputOfRank(weights, 3, 3);
    const int scale = kLstmInputs + 2 * (weights - 1);
    const Shape columns = {b.extent(stored, 0), 1, -1};
    const Quantization quantization = {b.Reshape(call.Input(scale), columns),
                                       b.Reshape(call.Input(scale + 1), columns)};
    inputs[weights] = Value{b.Transpose(Dequantize(b, stored, quantization), {0, 2, 1})};
  }
  return LowerAs(b, call, "LSTM", std::move(inputs));
}

// The three tables, gamma and beta are quantised. Their scales come last, and then their zero
// points.
NodeId LowerQEmbedLayerNormalization(GraphBuilder& b, Call& call) {
  constexpr int kFirstTable = 2;
  constexpr int kTables = 5;
  constexpr int kFirstScale = 8;
  Values inputs = AllInputs(call);
  inputs.resize(kFirstScale);
  for (int i = 0; i < kTables; ++i) {
    if (!call.Has(kFirstTable + i)) continue;
    const Quantization quantization = {call.Input(kFirstScale + i),
                                       ZeroPoint(b, call, kFirstScale + kTables + i)};
    inputs[kFirstTable + i] = Value{Dequantize(b, call.Input(kFirstTable + i), quantization)};
  }
  return LowerAs(b, call, "com.microsoft.EmbedLayerNormalization", std::move(inputs));
}

// The uint8 constant `bytes` read as narrower codes. It shares their storage where it can.
PackedTensor Reinterpreted(GraphBuilder& b, NodeId bytes, Encoding encoding, const Shape& shape) {
  const PackedTensor* packed = PackedValue(b.node(bytes));
  if (packed != nullptr && packed->encoding() == Encoding::kUint8 && packed->IsRowMajor()) {
    return {encoding, shape, packed->storage(), std::make_shared<const PackedTensor>(*packed)};
  }
  std::vector<uint8_t> storage(ElementCount(b.shape(bytes)));
  std::ranges::copy(b.ConstantInts(bytes, "the weights"), storage.begin());
  return PackedTensor::Owning(encoding, shape, std::move(storage));
}

// The first `count` codes of `bits` in each of the `rows` of a constant of bytes, low bits first.
NodeId CodesOfBytes(GraphBuilder& b, NodeId bytes, int64_t bits, int64_t rows, int64_t count) {
  NodeId codes = b.Reshape(bytes, {rows, -1});
  const Shape shape = {rows, b.extent(codes, 1) * 8 / bits};
  if (const absl::Status size = CheckShape(shape, kMaxRank, kMaxWeights); !size.ok())
    return b.Fail(size);
  if (bits != 8 && b.ok() && shape[1] > 0) {
    const Encoding encoding = bits == 4 ? Encoding::kUint4 : Encoding::kUint2;
    codes = b.Constant(Reinterpreted(b, codes, encoding, shape));
  }
  return SliceAxis(b, codes, 1, 0, count);
}

// Bytes hold several codes of their last axis, and so do their zero points.
NodeId LowerGatherBlockQuantized(GraphBuilder& b, Call& call) {
  NodeId codes = call.InputOfRank(0, 1, kMaxModelRank);
  const bool are_bytes = call.type(0) == DataType::kUint8 && !call.narrow_type(0);
  const int64_t bits = call.Int("bits", 4);
  const int axis = b.Axis(call.Int("quantize_axis", 1), b.rank(codes));
  if (bits != 2 && bits != 4 && bits != 8)
    return Refuse(b, absl::StrCat("a code of ", bits, " bits"));
  if (!b.ok() || call.Int("block_size", 128) < 1) return b.Fail("block_size must be positive");
  const auto unpack = [&](NodeId bytes, int64_t count) {
    Shape shape = b.shape(bytes);
    if (!b.IsConstant(bytes) || shape.empty()) return b.RefuseUnknown("the table");
    shape.back() = 1;
    const int64_t rows = ElementCount(shape);
    shape.back() = count;
    return b.Reshape(CodesOfBytes(b, bytes, bits, rows, count), shape);
  };
  const NodeId scales = call.Input(2);
  NodeId zero_points = call.Has(3) ? call.Input(3) : b.Scalar(are_bytes ? 1 << (bits - 1) : 0);
  if (are_bytes) codes = unpack(codes, b.extent(codes, -1) * 8 / bits);
  if (are_bytes && call.Has(3)) zero_points = unpack(zero_points, b.extent(scales, -1));
  if (!b.IsConstant(codes) || !b.IsConstant(scales) || !b.IsConstant(zero_points)) {
    return b.RefuseUnknown("the table");
  }
  if (!b.ok()) return codes;
  Ints block(b.rank(codes), 1);
  block[axis] = call.Int("block_size", 128);
  const NodeId table = b.Dequantize(codes, scales, zero_points, block);
  return call.Typed(
      Gather(b, table, call.Input(1), call.Int("gather_axis", 0), Indices::kFromEitherEnd),
      call.type(2));
}

// Each column of the weights is a row of packed codes, in blocks that have a scale each.
NodeId LowerMatMulNBits(GraphBuilder& b, Call& call) {
  // It allows a coarser product.
  call.IgnoreAttribute("accuracy_level");
  const int64_t bits = call.Int("bits", 4);
  const int64_t depth = call.Int("K");
  const int64_t columns = call.Int("N");
  const int64_t block = call.Int("block_size");
  if (call.Flag("weight_prepacked")) return Refuse(b, "a GPU's own order of weights");
  if (bits != 2 && bits != 4 && bits != 8)
    return Refuse(b, absl::StrCat("a code of ", bits, " bits"));
  if (block < 1 || depth < 1 || columns < 1) return b.Fail("K, N and block_size must be positive");
  const auto is_bytes = [&](int input) {
    return call.type(input) == DataType::kUint8 && !call.narrow_type(input);
  };
  if (!is_bytes(1)) return b.Fail("the weights must be uint8");
  const Shape grid = {columns, (depth + block - 1) / block};
  const NodeId codes = CodesOfBytes(b, call.Input(1), bits, columns, depth);
  const NodeId scales = b.Reshape(call.Input(2), grid);
  NodeId zero_points = b.Scalar(1 << (bits - 1));
  if (call.Has(3)) {
    zero_points = is_bytes(3) ? CodesOfBytes(b, call.Input(3), bits, columns, grid[1])
                              : b.Reshape(call.Input(3), grid);
  }
  if (!b.IsConstant(codes) || !b.IsConstant(scales) || !b.IsConstant(zero_points)) {
    return b.Fail("the weights must be known when compiling", absl::StatusCode::kUnimplemented);
  }
  const NodeId weights = b.Transpose(b.Dequantize(codes, scales, zero_points, {1, block}), {1, 0});
  const NodeId product = b.MatMul(call.Input(0), weights);
  return call.Has(5) ? Add(b, product, call.Input(5)) : product;
}

}  // namespace

OperatorTable FusedQuantizedOperators() {
  return {
      {"com.microsoft.DynamicQuantizeLSTM", LowerDynamicQuantizeLstm},
      {"com.microsoft.DynamicQuantizeMatMul", LowerDynamicQuantizeMatMul},
      {"com.microsoft.GatherBlockQuantized", LowerGatherBlockQuantized},
      {"com.microsoft.MatMulIntegerToFloat", LowerMatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", LowerMatMulNBits},
      {"com.microsoft.NhwcMaxPool", LowerNhwcMaxPool},
      {"com.microsoft.QEmbedLayerNormalization", LowerQEmbedLayerNormalization},
      {"com.microsoft.QGemm", LowerQGemm},
      {"com.microsoft.QLinearAdd", LowerQLinearAdd},
      {"com.microsoft.QLinearAveragePool", LowerQLinearAveragePool},
      {"com.microsoft.QLinearConcat", LowerQLinearConcat},
      {"com.microsoft.QLinearConv", LowerQLinearConvOfEitherLayout},
      {"com.microsoft.QLinearGlobalAveragePool", LowerQLinearGlobalAveragePool},
      {"com.microsoft.QLinearLeakyRelu", LowerQLinearLeakyRelu},
      {"com.microsoft.QLinearMul", LowerQLinearMul},
      {"com.microsoft.QLinearSigmoid", LowerQLinearSigmoid},
      {"com.microsoft.QLinearSoftmax", LowerQLinearSoftmax},
      {"com.microsoft.QLinearWhere", LowerQLinearWhere},
  };
}

}  // namespace kiln::onnx
