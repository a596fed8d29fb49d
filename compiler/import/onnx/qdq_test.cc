// Float operators between DequantizeLinear and QuantizeLinear, against the same model in floats.
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/import/onnx/testing.h"

namespace kiln::onnx {
namespace {

// Its scales are powers of two, so floats compute it exactly, ties included.
class QdqModel {
 public:
  // Unless `shows_integers`, a Sum of one operand hides where each dequantised tensor comes from.
  QdqModel(bool is_signed, bool shows_integers)
      : element_(is_signed ? kSignedBytes : kUnsignedBytes), shows_integers_(shows_integers) {}

  std::string Apply(const std::string& op, const Names& inputs,
                    const std::vector<TestAttribute>& attributes = {}) {
    model.Node(op, inputs, {NewName()}, attributes);
    return last_name_;
  }

  // Quantises and dequantises. `zero` counts from the least integer.
  std::string Rounded(const std::string& x, float scale, int zero) {
    const Names parameters = {Floats({}, {scale}), Zeros({}, zero)};
    const std::string q = Apply("QuantizeLinear", {x, parameters[0], parameters[1]});
    return Dequantized({q, parameters[0], parameters[1]}, 1);
  }

  // The scales of the channels along `axis` are 1/64 and 1/128 in turn.
  std::string Weights(const Shape& shape, int axis) {
    std::vector<uint8_t> bytes(ElementCount(shape));
    for (uint8_t& byte : bytes) byte = random_();
    const std::string codes = NewName();
    model.Raw(codes, shape, element_, bytes);
    const int zero = element_ == kSignedBytes ? 128 : 121;
    return Dequantized({codes, Scales(shape[axis], 1), Zeros({shape[axis]}, zero)}, axis);
  }

  // For such weights, and an input of that scale.
  std::string Bias(int64_t channels, float input_scale) {
    Tensor ints = Tensor::Zeros(DataType::kInt32, {channels});
    for (int32_t& value : ints.As<int32_t>()) value = static_cast<int32_t>(random_() % 4001) - 2000;
    const std::string codes = NewName();
    model.Raw(codes, {channels}, kInts, ints.bytes);
    return Dequantized({codes, Scales(channels, input_scale)}, 0);
  }

  std::string Floats(const Shape& shape, const std::vector<float>& values) {
    model.Floats(NewName(), shape, values);
    return last_name_;
  }

  TestModel model = TestModel(21);

 private:
  static constexpr int kUnsignedBytes = 2;
  static constexpr int kSignedBytes = 3;
  static constexpr int kInts = 6;

  std::string NewName() { return last_name_ = "t" + std::to_string(names_++); }

  std::string Zeros(const Shape& shape, int zero) {
    const auto byte = static_cast<uint8_t>(element_ == kSignedBytes ? zero - 128 : zero);
    model.Raw(NewName(), shape, element_, std::vector(ElementCount(shape), byte));
    return last_name_;
  }

  std::string Scales(int64_t channels, float factor) {
    std::vector<float> scales(channels);
    for (int64_t i = 0; i < channels; ++i) scales[i] = factor / (i % 2 == 0 ? 64.0F : 128.0F);
    return Floats({channels}, scales);
  }

  std::string Dequantized(const Names& inputs, int axis) {
    const std::string real = Apply("DequantizeLinear", inputs, {{"axis", axis}});
    return shows_integers_ ? real : Apply("Sum", {real});
  }

  const int element_;
  const bool shows_integers_;
  std::mt19937 random_{1};
  int names_ = 0;
  std::string last_name_;
};

// Returns the names of the tensors to compare.
Names WriteResidualNetwork(QdqModel& m) {
  const TestAttribute pads = {"pads", Ints{1, 1, 1, 1}};
  m.model.Input("x", {2, 3, 8, 8});
  std::string x = m.Rounded("x", 0.25, 100);
  x = m.Apply("Conv", {x, m.Weights({8, 3, 3, 3}, 0), m.Bias(8, 0.25)}, {pads});
  x = m.Rounded(m.Apply("Relu", {x}), 2, 10);
  x = m.Apply("MaxPool", {x}, {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, pads});
  const std::string pooled = m.Rounded(x, 2, 10);
  const std::string weights = m.Weights({8, 2, 3, 3}, 0);
  x = m.Apply("Conv", {pooled, weights, m.Floats({8}, {1, -2, 3, 4, 5, 6, -7, 8})},
              {{"group", 4}, pads});
  x = m.Apply("Add", {m.Rounded(x, 8, 128), pooled});
  x = m.Apply("Clip", {x, m.Floats({}, {-300}), m.Floats({}, {500})});
  const std::string sum = m.Rounded(x, 4, 120);
  x = m.Rounded(m.Apply("GlobalAveragePool", {sum}), 4, 120);
  x = m.Apply("Flatten", {x});
  x = m.Apply("Gemm", {x, m.Weights({20, 8}, 0), m.Bias(20, 4)}, {{"transB", 1}});
  const std::string features = m.Rounded(x, 16, 128);
  x = m.Apply("MatMul", {features, m.Apply("Transpose", {m.Weights({7, 20}, 0)})});
  return {pooled, sum, features, x};
}

TEST(Qdq, IntegersGiveWhatTheFloatsStandFor) {
  std::vector<float> pixels(384);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i * i % 509) / 8 - 30;
  const std::vector inputs = {FloatTensor({2, 3, 8, 8}, pixels)};
  for (const bool is_signed : {false, true}) {
    std::vector<std::vector<Tensor>> results;
    for (const bool shows_integers : {false, true}) {
      QdqModel m(is_signed, shows_integers);
      const Names outputs = WriteResidualNetwork(m);
      ASSERT_OK_AND_ASSIGN(const Graph graph, m.model.Import({.outputs = outputs}));
      ASSERT_OK_AND_ASSIGN(results.emplace_back(), Interpreter(graph).Run(inputs));
      int integer_layers = 0;
      int divisions = 0;
      for (const Node& node : graph.nodes()) {
        integer_layers += node.Is<op::Conv, op::MatMul, op::Pool>() && node.type == ValueType::kInt;
        divisions += Applies(node, {ScalarOp::kDiv});
      }
      EXPECT_EQ(integer_layers, shows_integers ? 5 : 0);
      // Only the input is divided.
      EXPECT_EQ(divisions, shows_integers ? 1 : 7);
    }
    for (size_t i = 0; i < results[0].size(); ++i) {
      EXPECT_TRUE(std::ranges::equal(results[1][i].As<float>(), results[0][i].As<float>()))
          << "output " << i;
    }
  }
}

TEST(Qdq, ScalesThatChangeAlongTheSumKeepTheProductInFloats) {
  QdqModel m(/*is_signed=*/true, /*shows_integers=*/true);
  m.model.Input("x", {2, 16});
  const std::string x = m.Rounded("x", 1, 128);
  const std::string y = m.Apply("MatMul", {x, m.Weights({16, 16}, 0)});
  ASSERT_OK_AND_ASSIGN(const Graph graph, m.model.Import({.outputs = {y}}));
  EXPECT_TRUE(graph.nodes().back().Is<op::MatMul>());
  EXPECT_EQ(graph.nodes().back().type, ValueType::kFloat);
}

}  // namespace
}  // namespace kiln::onnx
