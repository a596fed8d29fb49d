// Weights of few bits must give the right results, and keep their size in a plan.
#include <bit>
#include <random>

#include "absl/strings/str_cat.h"
#include "compiler/import/import.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/support/half.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

using LiteType = tflite::fb::TensorType;

struct WeightFormat {
  const char* name;
  int bits;
  int onnx_type;
  LiteType lite_type;
  // Of an integer.
  std::optional<int> least;
};

constexpr WeightFormat kFloatWeights = {"float32", 32, 1, LiteType::FLOAT32};
constexpr WeightFormat kHalfWeights = {"float16", 16, 10, LiteType::FLOAT16};
constexpr WeightFormat kBfloatWeights = {"bfloat16", 16, 16, LiteType::BFLOAT16};
constexpr WeightFormat kInt8Weights = {"int8", 8, 3, LiteType::INT8, -128};
constexpr WeightFormat kUint8Weights = {"uint8", 8, 2, LiteType::UINT8, 0};
constexpr WeightFormat kInt4Weights = {"int4", 4, 22, LiteType::INT4, -8};
constexpr WeightFormat kUint4Weights = {"uint4", 4, 21, LiteType::UINT4, 0};
constexpr WeightFormat kInt2Weights = {"int2", 2, 26, LiteType::INT2, -2};

// Random numbers, and their bytes in a file.
struct StoredNumbers {
  std::vector<float> values;
  std::vector<uint8_t> bytes;
};

StoredNumbers DrawNumbers(const WeightFormat& format, int64_t count, float size = 1) {
  std::mt19937 random(count + format.bits);
  StoredNumbers numbers = {.bytes = std::vector<uint8_t>((count * format.bits + 7) / 8)};
  for (int64_t i = 0; i < count; ++i) {
    float value = (static_cast<float>(random() >> 8) * 0x1p-23F - 1) * size;
    auto code = std::bit_cast<uint32_t>(value);
    if (format.least) {
      const int number = *format.least + static_cast<int>(random() % (1 << format.bits));
      value = static_cast<float>(number);
      code = number & ((1 << format.bits) - 1);
    } else if (format.lite_type == LiteType::FLOAT16) {
      code = FloatToHalf(value);
      value = HalfToFloat(code);
    } else if (format.bits == 16) {
      code >>= 16;
      value = std::bit_cast<float>(code << 16);
    }
    numbers.values.push_back(value);
    for (int bit = 0; bit < format.bits; bit += 8) {
      const int64_t at = i * format.bits + bit;
      numbers.bytes[at / 8] |= static_cast<uint8_t>(code >> bit << at % 8);
    }
  }
  return numbers;
}

constexpr int64_t kByTensor = -1;
constexpr int64_t kByChannel = 0;

struct WeightKind {
  WeightFormat format;
  // Along the depth, or one of the two above. Only integers have scales.
  int64_t block = kByTensor;
  bool has_zero_points = false;

  std::string Name() const { return absl::StrCat(format.name, " in blocks of ", block); }
};

// [channels, depth], as both formats store a fully connected layer and a table.
struct WeightMatrix {
  WeightMatrix(const WeightKind& of_kind, int64_t channels, int64_t depth)
      : kind(of_kind), shape{channels, depth}, codes(DrawNumbers(kind.format, channels * depth)) {
    real = codes.values;
    if (!kind.format.least) return;
    const int64_t blocks = kind.block > 0 ? (depth + kind.block - 1) / kind.block : 1;
    if (kind.block != kByTensor) grid = {channels};
    if (kind.block > 0) grid.push_back(blocks);
    scales = DrawNumbers(kind.block > 0 ? kHalfWeights : kFloatWeights, ElementCount(grid),
                         std::ldexp(1.0F, -kind.format.bits));
    if (kind.has_zero_points) zero_points = DrawNumbers(kind.format, ElementCount(grid));
    for (int64_t i = 0; i < channels * depth; ++i) {
      int64_t at = kind.block == kByTensor ? 0 : i / depth * blocks;
      if (kind.block > 0) at += i % depth / kind.block;
      real[i] = (real[i] - (kind.has_zero_points ? zero_points.values[at] : 0)) * scales.values[at];
    }
  }

  // As the float tensor "w".
  void AddTo(onnx::TestModel& model) const {
    model.Raw("codes", shape, kind.format.onnx_type, codes.bytes);
    onnx::Names operands = {"codes"};
    if (kind.format.least) {
      model.Raw("scales", grid, (kind.block > 0 ? kHalfWeights : kFloatWeights).onnx_type,
                scales.bytes);
      operands.push_back("scales");
      if (kind.has_zero_points) {
        model.Raw(operands.emplace_back("zeros"), grid, kind.format.onnx_type, zero_points.bytes);
      }
      const int block = static_cast<int>(std::max<int64_t>(kind.block, 0));
      model.Node("DequantizeLinear", operands, {"real"},
                 {{"axis", block > 0 ? 1 : 0}, {"block_size", block}});
      operands = {"real"};
    }
    model.Node("Cast", operands, {"w"}, {{"to", onnx::kFloatElement}});
  }

  int AddTo(tflite::ModelWriter& writer) const {
    tflite::ModelWriter::TensorEntry entry = {
        .type = kind.format.lite_type, .shape = shape, .data = codes.bytes};
    if (kind.block > 0) {
      const int scale = writer.Constant(LiteType::FLOAT16, grid, scales.bytes);
      const int zero =
          kind.has_zero_points ? writer.Constant(entry.type, grid, zero_points.bytes) : -1;
      entry.blocks =
          tflite::fb::CreateBlockScheme(writer.buffer(), scale, zero, static_cast<int>(kind.block));
    } else {
      entry.scales = scales.values;
      entry.zero_points.assign(zero_points.values.begin(), zero_points.values.end());
    }
    const int stored = writer.Add(std::move(entry));
    // A UINT8 that a float layer reads directly would be taken for INT8.
    const bool is_direct = kind.format.least && kind.format.lite_type != LiteType::UINT8;
    return is_direct ? stored : writer.Apply("DEQUANTIZE", {stored});
  }

  WeightKind kind;
  Shape shape;
  Shape grid;
  StoredNumbers codes, scales, zero_points;
  std::vector<float> real;
};

enum class WeightUse : uint8_t { kProduct, kConvolution, kTable };

constexpr int64_t kLayerRows = 3;
constexpr int kInt32Element = 6;

// A convolution has one window, of 2 x 2 taps, for each row.
std::string LiteLayer(const WeightMatrix& weights, WeightUse use) {
  tflite::ModelWriter writer;
  const auto [channels, depth] = std::pair<int, int>(weights.shape[0], weights.shape[1]);
  const int w = weights.AddTo(writer);
  if (use == WeightUse::kTable) {
    const int rows = writer.Input({kLayerRows}, LiteType::INT32);
    return writer.Finish({writer.Apply("EMBEDDING_LOOKUP", {rows, w})});
  }
  const int x = writer.Input({kLayerRows, depth});
  if (use == WeightUse::kProduct) return writer.Finish({writer.Apply("FULLY_CONNECTED", {x, w})});
  const int image = writer.Apply("RESHAPE", {x, writer.Vector({-1, 2, 2, depth / 4})});
  const int filter = writer.Apply("RESHAPE", {w, writer.Vector({channels, 2, 2, -1})});
  const auto options =
      tflite::fb::CreateConv2DOptions(writer.buffer(), tflite::fb::Padding::VALID, 1, 1);
  return writer.Finish({writer.Apply("CONV_2D", {image, filter}, options)});
}

std::string OnnxLayer(const WeightMatrix& weights, WeightUse use) {
  onnx::TestModel model(25);
  model.proto().set_ir_version(10);
  weights.AddTo(model);
  if (use == WeightUse::kTable) {
    return model.Input("x", {kLayerRows}, kInt32Element).Node("Gather", {"w", "x"}, {"y"}).Bytes();
  }
  model.Input("x", {kLayerRows, weights.shape[1]});
  if (use == WeightUse::kProduct) {
    return model.Node("Transpose", {"w"}, {"t"}).Node("MatMul", {"x", "t"}, {"y"}).Bytes();
  }
  model.Int64s("shape", {4}, {0, 2, 2, -1});
  for (const std::string name : {"x", "w"}) {
    model.Node("Reshape", {name, "shape"}, {name + "4"});
    model.Node("Transpose", {name + "4"}, {name + "t"}, {{"perm", Ints{0, 3, 1, 2}}});
  }
  return model.Node("Conv", {"xt", "wt"}, {"y"}).Bytes();
}

std::vector<WeightKind> WeightKinds() {
  return {{kHalfWeights},
          {kBfloatWeights},
          {kInt8Weights, kByChannel},
          {kUint8Weights, kByTensor, true},
          {kInt8Weights, 32},
          {kInt4Weights, kByChannel},
          {kInt4Weights, 32},
          {kUint4Weights, 16, true},
          {kInt2Weights, 32}};
}

TEST(PackedPlans, AreAtMostATenthLargerThanTheirModelsPlusTheKernels) {
  const GpuInfo gpu = {.backend = Backend::kOpenCl};
  std::vector<WeightKind> kinds = WeightKinds();
  kinds.push_back({kFloatWeights});
  for (const WeightKind& kind : kinds) {
    const WeightMatrix weights(kind, 256, 1024);
    for (const WeightUse use : {WeightUse::kProduct, WeightUse::kConvolution, WeightUse::kTable}) {
      for (const std::string& model : {LiteLayer(weights, use), OnnxLayer(weights, use)}) {
        SCOPED_TRACE(absl::StrCat(kind.Name(), ", use ", static_cast<int>(use)));
        ASSERT_OK_AND_ASSIGN(const std::string file, Compile(model, gpu, {}));
        ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
        size_t kernel_bytes = 0;
        for (const Kernel& kernel : plan.kernels) kernel_bytes += kernel.source.size();
        EXPECT_LE(file.size(), model.size() + model.size() / 10 + kernel_bytes);
        // No kernel writes the weights out for another.
        for (const Buffer& buffer : plan.buffers) {
          if (buffer.role != BufferRole::kArena) continue;
          EXPECT_LT(buffer.size, ElementCount(weights.shape) / 8);
        }
        if (use == WeightUse::kTable) continue;
        EXPECT_THAT(
            plan.operations.back().description,
            testing::HasSubstr(use == WeightUse::kProduct ? "matmul 1024" : "conv 2x2x256"));
      }
    }
  }
}

class PackedWeightsTest : public OnDevice {
 protected:
  void ExpectLayer(const WeightMatrix& weights, WeightUse use, Precision precision) {
    SCOPED_TRACE(absl::StrCat(weights.kind.Name(), ", use ", static_cast<int>(use)));
    const auto [channels, depth] = std::pair(weights.shape[0], weights.shape[1]);
    const std::vector<float> x = DrawNumbers(kFloatWeights, kLayerRows * depth).values;
    const std::vector<int32_t> picks = {static_cast<int32_t>(channels - 1), 0, 5};
    std::vector<float> expected;
    for (int64_t row = 0; row < kLayerRows; ++row) {
      const auto picked = weights.real.begin() + picks[row] * depth;
      if (use == WeightUse::kTable) expected.insert(expected.end(), picked, picked + depth);
      for (int64_t channel = 0; use != WeightUse::kTable && channel < channels; ++channel) {
        double sum = 0;
        for (int64_t i = 0; i < depth; ++i) {
          sum += double{x[row * depth + i]} * weights.real[channel * depth + i];
        }
        expected.push_back(static_cast<float>(sum));
      }
    }
    const Tensor input = use == WeightUse::kTable ? VectorOf(DataType::kInt32, picks)
                                                  : onnx::FloatTensor({kLayerRows, depth}, x);
    const float tolerance = precision == Precision::kF32 ? 2e-5F : 2e-2F;
    for (const std::string& model : {LiteLayer(weights, use), OnnxLayer(weights, use)}) {
      ASSERT_OK_AND_ASSIGN(const auto outputs, Run(ImportModel(model, {}), {input}, {precision}));
      EXPECT_THAT(ElementsOf<float>(outputs[0]),
                  testing::Pointwise(testing::FloatNear(tolerance), expected));
    }
  }
};

// Rows that are no whole vectors, words or blocks.
TEST_P(PackedWeightsTest, EachKindIsMultipliedAndLookedUp) {
  for (const WeightKind& kind : WeightKinds()) {
    const WeightMatrix weights(kind, 45, 75);
    ExpectLayer(weights, WeightUse::kProduct, Precision::kF32);
    ExpectLayer(weights, WeightUse::kTable, Precision::kF32);
  }
}

TEST_P(PackedWeightsTest, BlocksNeedNotFitVectorsOrTaps) {
  const WeightMatrix weights({kUint4Weights, 6, true}, 10, 72);
  ExpectLayer(weights, WeightUse::kTable, Precision::kF32);
  ExpectLayer(weights, WeightUse::kConvolution, Precision::kF32);
}

TEST_P(PackedWeightsTest, RunInHalves) {
  const WeightMatrix weights({kInt4Weights, 32}, 64, 128);
  ExpectLayer(weights, WeightUse::kProduct, Precision::kF16Fast);
  ExpectLayer(weights, WeightUse::kTable, Precision::kF16);
}

TEST_P(PackedWeightsTest, IntegersStayIntegers) {
  for (const WeightFormat& format : {kInt8Weights, kInt4Weights}) {
    const StoredNumbers table = DrawNumbers(format, 30 * 7);
    onnx::TestModel model(21);
    model.Input("x", {1}, kInt32Element).Raw("table", {30, 7}, format.onnx_type, table.bytes);
    model.Node("Gather", {"table", "x"}, {"row"});
    model.Node("Cast", {"row"}, {"y"}, {{"to", kInt32Element}});
    ASSERT_OK_AND_ASSIGN(const auto outputs,
                         Run(model.Import(), {VectorOf<int32_t>(DataType::kInt32, {29})}));
    EXPECT_EQ(ElementsOf<int32_t>(outputs[0]),
              std::vector<int32_t>(table.values.end() - 7, table.values.end()));
  }
}

KILN_ON_EACH_BACKEND(PackedWeightsTest);

}  // namespace
}  // namespace kiln
