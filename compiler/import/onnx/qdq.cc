#include "compiler/import/onnx/qdq.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/quantized.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {

// The sum of some terms whose scales and zero points are constants, clamped to [low, high].
struct ScaledSum {
  std::vector<ScaledTerm> terms;
  // Of the values of the one term, if that is a dequantised tensor.
  std::optional<DataType> stored_type;
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
  // The floats that it describes.
  NodeId real;

  bool is_clamped() const { return low != -HUGE_VALF || high != HUGE_VALF; }
};

namespace {

// A sum of more products of bytes could wrap, which the floats that it stands for would not.
constexpr int64_t kMostByteProducts = 1 << 15;
// A product, its bias and a residual.
constexpr size_t kMostScaledTerms = 3;

bool IsByteType(DataType type) { return type == DataType::kInt8 || type == DataType::kUint8; }

Value Described(NodeId real, ScaledSum sum) {
  sum.real = real;
  return {.node = real, .scaled_sum = std::make_shared<const ScaledSum>(std::move(sum))};
}

Value ValueOfSum(GraphBuilder& b, ScaledSum sum) {
  NodeId real = RealValue(b, sum.terms[0]);
  for (size_t i = 1; i < sum.terms.size(); ++i) real = Add(b, real, RealValue(b, sum.terms[i]));
  return Described(real, std::move(sum));
}

std::optional<ScaledSum> SumAt(Call& call, int input) {
  if (!call.Has(input)) return std::nullopt;
  const Value value = call.AnyInput(input);
  // A loop puts other nodes into the values that it carries.
  if (!value.scaled_sum || value.scaled_sum->real != value.node) return std::nullopt;
  return *value.scaled_sum;
}

// An 8-bit tensor straight from its dequantisation.
struct DequantizedBytes {
  Factor factor;
  NodeId scale;
  DataType type;

  // Whether its scale and zero point are single, or change only along that axis.
  bool ChangesOnlyAlong(GraphBuilder& b, std::optional<int64_t> axis) const {
    return std::ranges::all_of(std::array{scale, factor.zero_point}, [&](NodeId parameter) {
      const int64_t count = ElementCount(b.shape(parameter));
      return count == 1 || (axis && b.extent(parameter, *axis) == count);
    });
  }
};

std::optional<DequantizedBytes> BytesAt(Call& call, int input) {
  const std::optional<ScaledSum> sum = SumAt(call, input);
  if (!sum || !sum->stored_type || sum->is_clamped()) return std::nullopt;
  const auto& [codes, scale, zero_point] = sum->terms[0];
  if (!IsByteType(*sum->stored_type) || !zero_point) return std::nullopt;
  return DequantizedBytes{{codes, *zero_point}, scale, *sum->stored_type};
}

Value ValueOfBytes(GraphBuilder& b, const DequantizedBytes& x) {
  return ValueOfSum(b, {{{x.factor.codes, x.scale, x.factor.zero_point}}, x.type});
}

// With one scale and zero point.
std::optional<DequantizedBytes> UniformBytesAt(GraphBuilder& b, Call& call, int input) {
  const std::optional<DequantizedBytes> x = BytesAt(call, input);
  return x && x->ChangesOnlyAlong(b, std::nullopt) ? x : std::nullopt;
}

// Whether inputs 1 and 2 are a float scale and a zero point that are known, and not for blocks.
bool HasPlainParameters(GraphBuilder& b, Call& call) {
  return call.Has(1) && call.type(1) == DataType::kFloat32 && call.Int("block_size", 0) <= 0 &&
         b.IsConstant(call.Input(1)) && b.rank(call.Input(1)) <= 1 &&
         (!call.Has(2) || (b.IsConstant(call.Input(2)) && b.rank(call.Input(2)) <= 1 &&
                           b.type(call.Input(2)) == ValueType::kInt));
}

std::optional<Value> NoteIntegers(GraphBuilder& b, Call& call, const std::string& /*name*/) {
  const NodeId q = call.Input(0);
  DataType type = call.type(0);
  if ((!IsByteType(type) && type != DataType::kInt32) || !HasPlainParameters(b, call) ||
      call.Type("output_dtype", DataType::kFloat32) != DataType::kFloat32) {
    return std::nullopt;
  }
  const int64_t axis = call.Int("axis", 1);
  const Factor x = AsFactor(b, q, type, ZeroPoint(b, call, 2), axis);
  if (x.codes != q) type = DataType::kUint8;
  return ValueOfSum(b,
                    {{{x.codes, AlignedParameter(b, call.Input(1), q, axis), x.zero_point}}, type});
}

std::optional<Value> QuantizeSum(GraphBuilder& b, Call& call, const std::string& /*name*/) {
  const std::optional<ScaledSum> sum = SumAt(call, 0);
  if (!sum || b.IsConstant(sum->real) || !HasPlainParameters(b, call)) return std::nullopt;
  const DataType type = call.Type("output_dtype", call.Has(2) ? call.type(2) : DataType::kUint8);
  const Quantization quantization = {call.Input(1), ZeroPoint(b, call, 2)};
  const double scale = SoleValue(b.node(quantization.scale)).value_or(0);
  const std::optional<double> zero_point = SoleValue(b.node(quantization.zero_point));
  if (!IsByteType(type) || (call.Has(2) && call.narrow_type(2)) || !zero_point || scale <= 0 ||
      !std::isfinite(scale)) {
    return std::nullopt;
  }
  for (const char* attribute : {"axis", "saturate", "precision"}) call.IgnoreAttribute(attribute);
  const auto stored = [&](float bound) {
    const double q = std::nearbyint(bound / static_cast<float>(scale)) + *zero_point;
    return std::clamp(SaturateToLong(q), RangeOf(type).min, RangeOf(type).max);
  };
  const QuantizedRange range = {stored(sum->low), stored(sum->high)};
  if (!sum->stored_type) return Value{Requantize(b, sum->terms, quantization, range), type};

  // A change of steps alone is no integer kernel's, and divides as the standard says.
  const ScaledTerm& x = sum->terms[0];
  const int offset = type == DataType::kInt8 ? kInt8CodeOffset : 0;
  if (sum->stored_type != DataType::kUint8 || SoleValue(b.node(x.scale)) != scale ||
      !x.zero_point || SoleValue(b.node(*x.zero_point)) != *zero_point + offset) {
    return std::nullopt;
  }
  const NodeId codes = sum->is_clamped()
                           ? SaturateTo(b, x.values, {range.min + offset, range.max + offset})
                           : x.values;
  return Value{offset == 0 ? codes : Sub(b, codes, offset), type};
}

// The ints of a bias that is counted in the steps of the sums, as quantisers write it.
std::optional<NodeId> IntegerBias(GraphBuilder& b, Call& call, int input, NodeId sum_scales) {
  const std::optional<ScaledSum> bias = SumAt(call, input);
  if (!bias || bias->stored_type != DataType::kInt32 || bias->is_clamped()) return std::nullopt;
  const auto& [values, scale, zero_point] = bias->terms[0];
  const std::vector<float> own = b.ConstantFloats(scale, "the scale");
  const std::vector<float> wanted = b.ConstantFloats(sum_scales, "the scale");
  if (b.rank(values) != 1 || own.empty() || wanted.empty()) return std::nullopt;
  for (size_t i = 0; i < std::max(own.size(), wanted.size()); ++i) {
    const float step = wanted[i % wanted.size()];
    if (!(std::abs(own[i % own.size()] - step) <= step * 0x1p-22F)) return std::nullopt;
  }
  return zero_point ? Sub(b, values, *zero_point) : values;
}

ScaledTerm FloatTerm(GraphBuilder& b, NodeId floats, double scale = 1) {
  return {floats, b.Scalar(scale)};
}

std::optional<Value> ConvolveBytes(GraphBuilder& b, Call& call, const std::string& /*name*/) {
  const std::optional<DequantizedBytes> x = UniformBytesAt(b, call, 0);
  const std::optional<DequantizedBytes> weights = BytesAt(call, 1);
  if (!x || !weights || !weights->ChangesOnlyAlong(b, 0)) return std::nullopt;
  call.InputOfRank(0, 3, 5);
  const NodeId filter = weights->factor.codes;
  if (ElementCount(b.shape(filter)) > kMostByteProducts * b.extent(filter, 0)) return std::nullopt;
  const NodeId scales = Mul(b, x->scale, b.Reshape(weights->scale, {-1}));
  const std::optional<NodeId> bias = IntegerBias(b, call, 2, scales);
  const NodeId sums = ConvolveIntegers(b, call, x->factor, weights->factor, bias);
  ScaledSum result = {{{sums, AlignedParameter(b, scales, sums, 1)}}};
  if (call.Has(2) && !bias) {
    result.terms.push_back(FloatTerm(b, AlignedParameter(b, call.Input(2), sums, 1)));
  }
  return ValueOfSum(b, std::move(result));
}

// Gemm and MatMul.
std::optional<Value> MultiplyBytes(GraphBuilder& b, Call& call, const std::string& name) {
  std::optional<DequantizedBytes> x = UniformBytesAt(b, call, 0);
  std::optional<DequantizedBytes> weights = BytesAt(call, 1);
  if (!x || !weights) return std::nullopt;
  const bool is_gemm = name == "Gemm";
  const auto is_matrix = [&](NodeId id) { return is_gemm ? b.rank(id) == 2 : b.rank(id) >= 2; };
  if (!is_matrix(x->factor.codes) || !is_matrix(weights->factor.codes)) return std::nullopt;
  const bool transposes = is_gemm && call.Flag("transB");
  if (!weights->ChangesOnlyAlong(b, transposes ? -2 : -1) ||
      b.extent(weights->factor.codes, transposes ? -1 : -2) > kMostByteProducts) {
    return std::nullopt;
  }
  if (is_gemm && call.Flag("transA")) x->factor.codes = b.Transpose(x->factor.codes, {1, 0});
  if (transposes) weights->factor.codes = b.Transpose(weights->factor.codes, {1, 0});
  weights->factor.zero_point = b.Reshape(weights->factor.zero_point, {-1});
  const NodeId sums = IntegerMatMul(b, x->factor, weights->factor);
  const NodeId scales = Mul(b, x->scale, b.Reshape(weights->scale, {-1}));
  if (!is_gemm) return ValueOfSum(b, {{{sums, scales}}});

  call.IgnoreAttribute("broadcast");
  const float beta = call.Float("beta", 1);
  ScaledSum result = {{{sums, Mul(b, scales, call.Float("alpha", 1))}}};
  ScaledTerm& product = result.terms[0];
  if (const auto bias = IntegerBias(b, call, 2, product.scale); bias && beta == 1) {
    product.values = Add(b, sums, *bias);
  } else if (call.Has(2) && beta != 0) {
    result.terms.push_back(FloatTerm(b, call.Input(2), beta));
  }
  return ValueOfSum(b, std::move(result));
}

std::optional<Value> AddSums(GraphBuilder& b, Call& call, const std::string& name) {
  if (call.opset() < 7 || (!SumAt(call, 0) && !SumAt(call, 1))) return std::nullopt;
  ScaledSum result;
  for (const int input : {0, 1}) {
    const NodeId real = call.Input(input);
    if (b.IsConstant(real)) {
      result.terms.push_back(FloatTerm(b, real));
    } else if (const auto sum = SumAt(call, input); sum && !sum->is_clamped()) {
      result.terms.insert(result.terms.end(), sum->terms.begin(), sum->terms.end());
    } else {
      return std::nullopt;
    }
  }
  if (result.terms.size() > kMostScaledTerms) return std::nullopt;
  return Described(Operators().at(name)(b, call), std::move(result));
}

// Relu and Clip.
std::optional<Value> ClampSum(GraphBuilder& b, Call& call, const std::string& name) {
  std::optional<ScaledSum> sum = SumAt(call, 0);
  if (!sum || sum->is_clamped()) return std::nullopt;
  const auto bound = [&](const std::string& attribute, int input, float usual) {
    if (!call.Has(input)) return call.Float(attribute, usual);
    return static_cast<float>(SoleValue(b.node(call.Input(input))).value_or(NAN));
  };
  sum->low = name == "Relu" ? 0 : bound("min", 1, sum->low);
  if (name == "Clip") sum->high = bound("max", 2, sum->high);
  if (!(sum->low <= sum->high)) return std::nullopt;
  return Described(Operators().at(name)(b, call), *std::move(sum));
}

// The operator itself, with other values as its first input.
NodeId ApplyTo(GraphBuilder& b, Call& call, const std::string& name, const Value& first) {
  Values inputs = AllInputs(call);
  inputs[0] = first;
  return LowerAs(b, call, name, std::move(inputs));
}

// For an operator that only moves values, or picks the largest.
std::optional<Value> MoveBytes(GraphBuilder& b, Call& call, const std::string& name) {
  std::optional<DequantizedBytes> x = UniformBytesAt(b, call, 0);
  if (!x || call.Wants(1) || !(SoleValue(b.node(x->scale)) > 0)) return std::nullopt;
  x->factor.codes = ApplyTo(b, call, name, {x->factor.codes, x->type});
  return ValueOfBytes(b, *x);
}

std::optional<Value> TransposeBytes(GraphBuilder& b, Call& call, const std::string& name) {
  std::optional<DequantizedBytes> x = BytesAt(call, 0);
  if (!x) return std::nullopt;
  x->factor.codes = ApplyTo(b, call, name, {x->factor.codes, x->type});
  for (NodeId* parameter : {&x->scale, &x->factor.zero_point}) {
    if (b.rank(*parameter) > 0) *parameter = ApplyTo(b, call, name, {*parameter});
  }
  return ValueOfBytes(b, *x);
}

std::optional<Value> AverageBytes(GraphBuilder& b, Call& call, const std::string& /*name*/) {
  constexpr int64_t kMostSummedBytes = 1 << 23;
  const std::optional<DequantizedBytes> x = UniformBytesAt(b, call, 0);
  if (!x || b.IsBounded(x->factor.codes)) return std::nullopt;
  const int64_t count = ElementCount(SpatialShape(b, ToChannelsLast(b, x->factor.codes)));
  if (count < 1 || count > kMostSummedBytes) return std::nullopt;
  const NodeId sums = Sum(b, x->factor.codes, AxisRange(2, b.rank(x->factor.codes)));
  const NodeId steps = Sub(b, sums, Mul(b, x->factor.zero_point, static_cast<double>(count)));
  return ValueOfSum(b, {{{steps, Div(b, x->scale, static_cast<double>(count))}}});
}

}  // namespace

std::optional<Value> LowerOnIntegers(GraphBuilder& b, Call& call, const std::string& name) {
  using Rule = std::optional<Value> (*)(GraphBuilder&, Call&, const std::string&);
  static const auto* const kRules = new std::map<std::string, Rule>{
      {"Add", AddSums},
      {"Clip", ClampSum},
      {"Conv", ConvolveBytes},
      {"DepthToSpace", MoveBytes},
      {"DequantizeLinear", NoteIntegers},
      {"Flatten", MoveBytes},
      {"Gemm", MultiplyBytes},
      {"GlobalAveragePool", AverageBytes},
      {"MatMul", MultiplyBytes},
      {"MaxPool", MoveBytes},
      {"QuantizeLinear", QuantizeSum},
      {"Relu", ClampSum},
      {"Reshape", MoveBytes},
      {"Slice", MoveBytes},
      {"SpaceToDepth", MoveBytes},
      {"Squeeze", MoveBytes},
      {"Transpose", TransposeBytes},
      {"Unsqueeze", MoveBytes},
      {"com.microsoft.DequantizeLinear", NoteIntegers},
      {"com.microsoft.QuantizeLinear", QuantizeSum},
  };
  const auto rule = kRules->find(name);
  return rule == kRules->end() ? std::nullopt : rule->second(b, call, name);
}

}  // namespace kiln::onnx
