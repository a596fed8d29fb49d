// Operators on bytes. Each hash is that of what LiteRT 2.4's reference kernels give for the same
// model and inputs.
#include <random>

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

class IntegerOpsTest : public ImportedModelTest,
                       public testing::WithParamInterface<fb::TensorType> {
 protected:
  using enum fb::Activation;
  static constexpr fb::Padding kSame = fb::Padding::SAME;

  static bool is_signed() { return GetParam() == Type::INT8; }

  // `zero` counts from the least integer.
  int Coded(int tensor, float scale, int zero) {
    return Quantized(tensor, GetParam(), {scale}, is_signed() ? zero - 128 : zero);
  }

  int Seeded(const Shape& shape, float scale = kScale, int zero = kZero) {
    Values values(ElementCount(shape));
    for (float& value : values)
      value = static_cast<float>(random_() % 256) - (is_signed() ? 128 : 0);
    return Coded(Input(shape, values), scale, zero);
  }

  int SeededConstant(const Shape& shape, float scale, int zero) {
    std::vector<uint8_t> bytes(ElementCount(shape));
    for (uint8_t& byte : bytes) byte = random_();
    return Coded(w.Constant(GetParam(), shape, bytes), scale, zero);
  }

  // Signed ones have a scale for each channel, and unsigned ones a zero point.
  int Weights(const Shape& shape, int axis) {
    const int weights = SeededConstant(shape, 0.0031F, is_signed() ? 128 : 117);
    if (!is_signed()) return weights;
    Values scales = CountTo(shape[axis]);
    for (float& scale : scales) scale = 0.002F + scale * 0.00037F;
    w.tensor(weights).quantized_axis = axis;
    return Quantized(weights, GetParam(), scales);
  }

  int Bias(int channels) {
    std::vector<int32_t> values(channels);
    for (int32_t& value : values) value = static_cast<int32_t>(random_() % 9001) - 4500;
    return Quantized(w.Vector(values), Type::INT32, {kScale * 0.0031F});
  }

  // The hashes for int8 and for uint8.
  void ExpectCodes(int tensor, float scale, int zero, std::array<uint32_t, 2> hashes) {
    ExpectHash(Coded(tensor, scale, zero), hashes[is_signed() ? 0 : 1]);
  }

  static constexpr float kScale = 0.047F;
  static constexpr int kZero = 103;

 private:
  std::mt19937 random_{1};
};

TEST_P(IntegerOpsTest, Convolutions) {
  const int x = Seeded({2, 7, 9, 8});
  const auto plain = fb::CreateConv2DOptions(buffer, kSame, 2, 1, RELU6, 1, 2);
  ExpectCodes(w.Apply("CONV_2D", {x, Weights({6, 3, 3, 8}, 0), Bias(6)}, plain), 0.04F, 20,
              {0xe42f05e2, 0x4b5f261f});
  const auto depthwise = fb::CreateDepthwiseConv2DOptions(buffer, kSame, 1, 2, 2);
  ExpectCodes(w.Apply("DEPTHWISE_CONV_2D", {x, Weights({1, 3, 3, 16}, 3), Bias(16)}, depthwise),
              0.07F, 131, {0xfa5c0940, 0x6dfe0f37});
  const int shape = w.Vector({2, 14, 18, 5});
  ExpectCodes(w.Apply("TRANSPOSE_CONV", {shape, Weights({5, 3, 3, 8}, 0), x, Bias(5)},
                      fb::CreateTransposeConvOptions(buffer, kSame, 2, 2)),
              0.09F, 140, {0xa19789f7, 0xb85d52f2});
  Check();
}

// The smallest result's scale makes a factor above 1.
TEST_P(IntegerOpsTest, FullyConnectedRoundsOnce) {
  const int x = Seeded({300, 3});
  const auto options = fb::CreateFullyConnectedOptions(buffer);
  ExpectCodes(w.Apply("FULLY_CONNECTED", {x, Weights({50, 3}, 0), Bias(50)}, options), 0.002F, 99,
              {0x352f4676, 0xe90682ca});
  ExpectCodes(w.Apply("FULLY_CONNECTED", {x, Weights({50, 3}, 0), -1}, options), 0.0001F, 128,
              {0x725d00d4, 0x9c001ec9});
  Check();
}

TEST_P(IntegerOpsTest, Arithmetic) {
  const int x = Seeded({40, 50});
  const int y = SeededConstant({50}, 0.031F, 150);
  ExpectCodes(w.Apply("ADD", {x, y}, fb::CreateAddOptions(buffer, RELU)), 0.06F, 9,
              {0x0f34db15, 0x8020b278});
  ExpectCodes(w.Apply("SUB", {y, x}, fb::CreateSubOptions(buffer)), 0.08F, 128,
              {0x43e0bbbc, 0x5a9cc8a9});
  ExpectCodes(w.Apply("MUL", {x, y}, fb::CreateMulOptions(buffer, RELU_N1_TO_1)), 0.01F, 128,
              {0xfd60a328, 0xfd6d4bc1});
  ExpectCodes(w.Apply("PRELU", {x, y}), 0.11F, 100, {0x8f534b50, 0xcaca7813});
  ExpectCodes(w.Apply("QUANTIZE", {x}), 0.13F, 3, {0x22c853b2, 0x4b7ba6b2});
  ExpectCodes(w.Apply("RELU6", {x}), 0.03F, 5, {0x173050c0, 0x08ba1ec0});
  ExpectCodes(w.Apply("LEAKY_RELU", {x}, fb::CreateLeakyReluOptions(buffer, 0.2F)), 0.035F, 40,
              {0xd6c8eef1, 0x35f583f1});
  Check();
}

TEST_P(IntegerOpsTest, Tables) {
  const int x = Seeded({2000});
  ExpectCodes(w.Apply("HARD_SWISH", {x}), 0.029F, 13, {0x09b4ce66, 0xfbbffa66});
  ExpectCodes(w.Apply("HARD_SWISH", {Seeded({2000}, 0.004F, 128)}), 0.002F, 110,
              {0x6a183d8b, 0x80982b8b});
  ExpectCodes(w.Apply("LOGISTIC", {x}), 0x1p-8F, 0, {0xb2a86c07, 0x9ff87407});
  ExpectCodes(w.Apply("TANH", {x}), 0x1p-7F, 128, {0x180bf16c, 0x4bddd86c});
  ExpectCodes(w.Apply("GELU", {x}, fb::CreateGeluOptions(buffer, true)), 0.03F, 7,
              {0x64ddab4f, 0x47873c4f});
  Check();
}

TEST_P(IntegerOpsTest, Softmax) {
  const auto options = fb::CreateSoftmaxOptions(buffer, 0.9F);
  ExpectCodes(w.Apply("SOFTMAX", {Seeded({200, 7})}, options), 0x1p-8F, 0,
              {0x272fa27d, 0xc165a47d});
  ExpectCodes(w.Apply("SOFTMAX", {Seeded({20, 90}, 0.3F)}, options), 0x1p-8F, 0,
              {0x0e6bfc43, 0x345ec843});
  Check();
}

TEST_P(IntegerOpsTest, PoolsAndMoves) {
  const int x = Seeded({2, 7, 9, 5});
  const auto options = fb::CreatePool2DOptions(buffer, kSame, 1, 1, 3, 2, RELU6);
  ExpectCodes(w.Apply("AVERAGE_POOL_2D", {x}, options), kScale, kZero, {0xe62814bc, 0x8cca445b});
  ExpectCodes(w.Apply("MAX_POOL_2D", {x}, options), kScale, kZero, {0x63993f3e, 0x549db13e});
  ExpectCodes(w.Apply("PAD", {x, w.Int32s({4, 2}, {0, 0, 1, 2, 0, 1, 0, 0})}), kScale, kZero,
              {0x611e27d1, 0x5a8e06d1});
  // TFLite rescales only uint8.
  const int other = is_signed() ? x : w.Apply("RELU", {x});
  if (!is_signed()) Coded(other, 0.021F, 30);
  ExpectCodes(w.Apply("CONCATENATION", {x, other}, fb::CreateConcatenationOptions(buffer, 3)),
              kScale, kZero, {0x2e903261, 0xd43ca693});
  Check();
}

TEST_P(IntegerOpsTest, MeansAndResizes) {
  const int x = Seeded({9, 7, 5, 16});
  const int axes = w.Vector({1, 2});
  ExpectCodes(w.Apply("MEAN", {x, axes}, fb::CreateReducerOptions(buffer)), 0.011F, 60,
              {0x1a10cd39, 0xc3030c39});
  ExpectCodes(w.Apply("SUM", {x, axes}, fb::CreateReducerOptions(buffer)), 0.5F, 60,
              {0x78980297, 0x9fbfa297});
  ExpectCodes(w.Apply("RESIZE_BILINEAR", {x, w.Vector({14, 12})},
                      fb::CreateResizeBilinearOptions(buffer, false, true)),
              kScale, kZero, {0xcb8e982d, 0x37ab0322});
  // Along a bounded axis they are computed in floats.
  fixed_axes = {0, 1, 2, 3};
  Check();
}

TEST_P(IntegerOpsTest, FloatsOnTies) {
  Values ties = CountTo(600);
  for (float& tie : ties) tie = (tie - 300) / 2 * kScale;
  ExpectCodes(w.Apply("QUANTIZE", {Input({600}, ties)}), kScale, kZero, {0xaeec8768, 0x31235968});
  Check();
}

INSTANTIATE_TEST_SUITE_P(Bytes, IntegerOpsTest,
                         testing::Values(fb::TensorType::INT8, fb::TensorType::UINT8));

// What TFLite has only for int8.
using SignedOpsTest = IntegerOpsTest;

TEST_P(SignedOpsTest, AttentionAndNormalisation) {
  const int x = Seeded({2, 20, 6});
  const int y = SeededConstant({2, 20, 6}, 0.02F, 140);
  const auto options = fb::CreateBatchMatMulOptions(buffer, false, true);
  ExpectHash(Coded(w.Apply("BATCH_MATMUL", {x, x}, options), 0.9F, 120), 0x0f61f2f8);
  ExpectHash(Coded(w.Apply("BATCH_MATMUL", {x, y}, options), 0.3F, 120), 0x3d318703);
  const int squares = Coded(w.Apply("SQUARED_DIFFERENCE", {x, y}), 0.2F, 0);
  ExpectHash(squares, 0x5407132e);
  ExpectHash(Coded(w.Apply("RSQRT", {squares}), 0.009F, 0), 0xb66b3a76);
  ExpectHash(Coded(w.Apply("ABS", {x}), 0.03F, 0), 0xf1d96f17);
  Check();
}

INSTANTIATE_TEST_SUITE_P(Bytes, SignedOpsTest, testing::Values(fb::TensorType::INT8));

}  // namespace
}  // namespace kiln::tflite
