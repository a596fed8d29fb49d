// What holds for every operator: storage, quantisation, options and bad files.

#include <random>

#include "compiler/import/tflite/tensor_values.h"
#include "compiler/import/tflite/testing.h"
#include "plan_format/support/half.h"

namespace kiln::tflite {
namespace {

class ConstantTest : public ImportedModelTest {
 protected:
  using Level = flatbuffers::Offset<fb::SparseLevel>;

  Level Dense(int extent) { return fb::CreateSparseLevel(buffer, false, extent); }
  Level Compressed(const std::vector<int32_t>& segments, const std::vector<uint8_t>& indices) {
    const auto segment_list = fb::CreateInt32ListDirect(buffer, &segments).Union();
    return fb::CreateSparseLevel(buffer, true, 0, fb::IndexList::Int32List, segment_list,
                                 fb::IndexList::Uint8List,
                                 fb::CreateUint8ListDirect(buffer, &indices).Union());
  }
  int Sparse(const Shape& shape, const Values& values, const std::vector<int32_t>& order,
             const std::vector<int32_t>& blocked, const std::vector<Level>& levels) {
    const int tensor = w.Floats(shape, values);
    w.tensor(tensor).sparsity = fb::CreateSparsityDirect(buffer, &order, &blocked, &levels);
    return w.Apply("DENSIFY", {tensor});
  }
};

TEST_F(ConstantTest, NarrowTypesWiden) {
  const std::vector<uint16_t> halves = {FloatToHalf(1.5), FloatToHalf(-2)};
  Expect(w.Apply("DEQUANTIZE", {w.Constant(Type::FLOAT16, {2}, halves)}), {2}, {1.5, -2});
  Expect(w.Apply("CAST", {w.Constant<uint16_t>(Type::BFLOAT16, {1}, {0xc040})}), {1}, {-3});
  const int nibbles = w.Constant<uint8_t>(Type::INT4, {3}, {0x7f, 0x08});
  Expect(w.Apply("DEQUANTIZE", {Quantized(nibbles, Type::INT4, {0.5})}), {3}, {-0.5, 3.5, -4});
  Check();
}

TEST(TensorValuesTest, PackedConstantsAreViewsOfTheFile) {
  ModelWriter writer;
  const int codes = writer.Constant(fb::TensorType::INT4, {16, 32}, std::vector<uint8_t>(256, 7));
  const SharedBytes file(writer.Finish({codes}));
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(file.view()));
  GraphBuilder b(file);
  const NodeId transposed = b.Transpose(TensorValues(model, b).Get(codes), {1, 0});
  const PackedTensor* packed = PackedValue(b.node(transposed));
  ASSERT_NE(packed, nullptr);
  EXPECT_EQ(static_cast<const void*>(packed->storage().data()), model.tensors[codes].data.data());
  EXPECT_GT(file.owner().use_count(), 2);
}

class BlockwiseTest : public ImportedModelTest {
 protected:
  // 1, 2, ... 6 in two rows. They are the file's first tensor, and their scales its second.
  int Weights(const Values& scales, int zero_points, int size, std::vector<int32_t> shape = {}) {
    const int codes = w.Constant<uint8_t>(Type::INT4, {2, 3}, {0x21, 0x43, 0x65});
    const int scale = w.Floats({std::ssize(scales)}, scales);
    w.tensor(codes).blocks = fb::CreateBlockSchemeDirect(buffer, scale, zero_points, size, &shape);
    return w.Apply("DEQUANTIZE", {codes});
  }
};

TEST_F(BlockwiseTest, BlocksLieAlongTheLastAxis) {
  Expect(Weights({1, 10, 100, 1000}, 0, 2), {2, 3}, {1, 2, 30, 400, 500, 6000});
  Check();
}

TEST_F(BlockwiseTest, ABlockShapeOverrulesTheSize) {
  Expect(Weights({1, 10, 100}, -1, 2, {2, 1}), {2, 3}, {1, 20, 300, 4, 50, 600});
  Check();
}

TEST_F(BlockwiseTest, RefusesTooFewScales) {
  EXPECT_ERROR(ImportStatus(Weights({1, 10}, -1, 2)), "scales must be a constant");
}

TEST_F(BlockwiseTest, RefusesZeroPointsThatAreNoTensor) {
  EXPECT_ERROR(ImportStatus(Weights({1, 10}, 99, 3)), "zero points must be a constant");
}

TEST_F(BlockwiseTest, RefusesEmptyBlocks) {
  EXPECT_ERROR(ImportStatus(Weights({1}, -1, 0)), "blocks of [1, 0] do not suit");
}

TEST_F(ConstantTest, SparseRowsColumnsAndBlocks) {
  Expect(Sparse({2, 3}, {5, 6, 7}, {0, 1}, {}, {Dense(2), Compressed({0, 2, 3}, {0, 2, 1})}),
         {2, 3}, {5, 0, 6, 0, 7, 0});
  Expect(Sparse({2, 3}, {5, 6}, {1, 0}, {}, {Compressed({0, 1}, {1}), Dense(2)}), {2, 3},
         {0, 5, 0, 0, 6, 0});
  Expect(Sparse({2, 4}, {1, 2, 3, 4}, {0, 1, 2}, {1},
                {Dense(2), Compressed({0, 1, 2}, {1, 0}), Dense(2)}),
         {2, 4}, {0, 0, 1, 2, 3, 4, 0, 0});
  Check();
}

TEST_F(ConstantTest, ASparseIndexOutsideIsRefused) {
  EXPECT_ERROR(ImportStatus(Sparse({3}, {5}, {0}, {}, {Compressed({0, 1}, {3})})),
               "inconsistent indices");
}

TEST_F(ConstantTest, ASmallFileCannotAskForGigabytes) {
  const int huge = Sparse({1 << 28}, {5}, {0}, {}, {Compressed({0, 1}, {3})});
  EXPECT_EQ(ImportStatus(huge).code(), absl::StatusCode::kResourceExhausted);
}

TEST_F(ConstantTest, AShortBufferIsRefused) {
  EXPECT_ERROR(ImportStatus(w.Apply("ABS", {w.Floats({3}, {1, 2})})),
               "tensor 't0': FLOAT32[3] needs 12 bytes, but its buffer has 8");
}

TEST_F(ConstantTest, AnInt64KeepsAllItsBits) {
  const int large = w.Constant<int64_t>(Type::INT64, {1}, {int64_t{1} << 40});
  Expect(w.Apply("CAST", {large}), {1}, {0x1p40F});
  Check();
}

using QuantizationTest = ImportedModelTest;

TEST_F(QuantizationTest, ResultsAreRoundedAndSaturatedBetweenOperators) {
  const int x = Quantized(Input({4}, {0, 127, 131, 255}, Type::UINT8), Type::UINT8, {0.5}, 128);
  const int sum = Quantized(w.Apply("ADD", {x, x}), Type::INT8, {2}, 100);
  Expect(sum, {4}, {36, 99, 102, 127});
  Expect(w.Apply("DEQUANTIZE", {sum}), {4}, {-128, -2, 4, 54});
  Expect(w.Apply("CAST", {x}), {4}, {0, 127, 131, 255});
  ASSERT_NO_FATAL_FAILURE(Check());
  EXPECT_EQ(results[0].type, DataType::kInt8);
}

TEST_F(QuantizationTest, WeightsAndBiasHaveAScalePerChannel) {
  const int x = Quantized(Input({1, 2}, {5, 9}, Type::INT8), Type::INT8, {0.5}, 1);
  const int weights =
      Quantized(w.Constant<int8_t>(Type::INT8, {2, 2}, {1, 2, 3, -4}), Type::INT8, {1, 2});
  const int scaled_bias = Quantized(w.Vector({4, 4}), Type::INT32, {0.5, 1});
  // Converters have given a bias the axis of its weights, or no scale at all.
  w.tensor(scaled_bias).quantized_axis = 3;
  for (const int bias : {scaled_bias, w.Vector({4, 4})}) {
    Expect(Quantized(w.Apply("FULLY_CONNECTED", {x, weights, bias}), Type::INT8, {1}), {1, 2},
           {12, -16});
  }
  Check();
}

TEST_F(QuantizationTest, DynamicRangeWeightsAreSignedWhateverTheirLabel) {
  const int x = Input({1, 2}, {0.1, 1});
  for (const Type type : {Type::INT8, Type::UINT8}) {
    const int weights = Quantized(w.Constant<int8_t>(type, {1, 2}, {2, -4}), type, {0.5});
    Expect(w.Apply("FULLY_CONNECTED", {x, weights}), {1, 1}, {-1.9});
  }
  Check();
}

TEST_F(QuantizationTest, PaddingIsTheZeroPointAndConcatenationRescales) {
  const int x = Quantized(Input({1}, {15}, Type::UINT8), Type::UINT8, {1}, 10);
  Expect(Quantized(w.Apply("PAD", {x, w.Vector({1, 0})}), Type::UINT8, {1}, 10), {2}, {10, 15});
  const int joined = Quantized(w.Apply("CONCATENATION", {x}), Type::UINT8, {4});
  Expect(w.Apply("DEQUANTIZE", {joined}), {1}, {4});
  Check();
}

TEST_F(QuantizationTest, ScalesMustMatchTheirAxis) {
  const int x = Quantized(w.Input({2}), Type::INT8, {1, 2, 3});
  EXPECT_ERROR(ImportStatus(x), "tensor 't0' has 3 scales for axis 0 of [2]");
}

using OptionsTest = ImportedModelTest;

TEST_F(OptionsTest, ShapesFollowTheBoundBatch) {
  const int x = Input({-1, 1, 2}, CountTo(6));
  const int shape = Typed(w.Apply("SHAPE", {x}), Type::INT32);
  const int batch = Typed(w.Apply("SLICE", {shape, w.Vector({0}), w.Vector({1})}), Type::INT32);
  const int flat = Typed(w.Apply("CONCATENATION", {batch, w.Vector({-1})}), Type::INT32);
  Expect(w.Apply("RESHAPE", {x, flat}), {3, 2}, CountTo(6));
  Check(/*runs=*/1, {.input_shapes = {{"t0", {3, 1, 2}}}});
}

TEST_F(OptionsTest, UnboundTheBatchIsOneAndOtherDimensionsAreAsStored) {
  const int x = Input({-1, -1}, CountTo(3));
  w.tensor(x).stored_extent = 3;
  Expect(w.Apply("NEG", {x}), {1, 3}, {-1, -2, -3});
  Check();
}

TEST_F(OptionsTest, AFixedDimensionCannotBeRebound) {
  EXPECT_ERROR(ImportStatus(w.Input({-1, 2}), {.input_shapes = {{"0", {3, 3}}}}),
               "input 't0' has shape [3, 3], but the model expects [?, 2]");
}

TEST_F(OptionsTest, ACutIgnoresWhatFollowsIt) {
  const int boxes = w.Apply("NEG", {Counting({2})});
  w.tensor(boxes).name = "boxes";
  Expect(w.Apply("custom:TFLite_Detection_PostProcess", {boxes}), {2}, {-1, -2});
  Check(/*runs=*/1, {.outputs = {"boxes"}});
}

TEST_F(OptionsTest, ACutAtAnUnknownTensorIsRefused) {
  EXPECT_ERROR(ImportStatus(w.Input({1}), {.outputs = {"boxes"}}), "no tensor named 'boxes'");
}

using BadModelTest = ImportedModelTest;

TEST_F(BadModelTest, EveryCauseIsListedWithItsNodes) {
  int x = w.Input({4});
  for (const char* name :
       {"LSH_PROJECTION", "ABS", "custom:ADD", "LSH_PROJECTION", "OF_THE_FUTURE"})
    x = w.Apply(name, {x});
  Typed(w.Apply("CAST", {x}), Type::COMPLEX64);
  const int range = w.Apply("RANGE", {w.Input({}), w.Input({}), w.Input({})});
  const absl::Status status = ImportStatus(w.Apply("ABS", {range}));
  EXPECT_EQ(status,
            absl::UnimplementedError("RANGE node 6 (t10): the range must be known when compiling\n"
                                     "the model has unsupported operators:\n"
                                     "  CAST on COMPLEX64: node 5 (t6)\n"
                                     "  LSH_PROJECTION: nodes 0 (t1), 3 (t4)\n"
                                     "  builtin 210: node 4 (t5)\n"
                                     "  custom:ADD: node 2 (t3)"));
}

TEST_F(BadModelTest, ATensorThatNothingWritesIsNamed) {
  EXPECT_ERROR(ImportStatus(w.Apply("ABS", {w.Add({.name = "lost"})})),
               "tensor 'lost': it is read");
}

TEST_F(BadModelTest, AnIndexPastTheTensorsIsRefused) {
  EXPECT_ERROR(ImportStatus(w.Apply("ABS", {7})), "it refers to tensor 7 of 1");
}

TEST_F(BadModelTest, RankNineIsRefused) {
  EXPECT_EQ(ImportStatus(w.Input(Shape(9, 1))).code(), absl::StatusCode::kResourceExhausted);
}

std::string SmallNetwork() {
  ModelWriter w;
  const int x =
      w.Apply("CONV_2D", {w.Input({1, 4, 4, 2}), w.RandomFloats({3, 2, 2, 2}), w.RandomFloats({3})},
              fb::CreateConv2DOptions(w.buffer(), fb::Padding::SAME, 1, 1));
  const int padded = w.Apply("PAD", {x, w.Vector({0, 0, 1, 1, 1, 1, 0, 0})});
  return w.Finish({w.Apply("MEAN", {padded, w.Vector({1, 2})})});
}

TEST(DamagedFileTest, EveryTruncationIsRefused) {
  const std::string file = SmallNetwork();
  // The last bytes may be padding.
  for (size_t size = 0; size + sizeof(uint64_t) <= file.size(); ++size) {
    EXPECT_ERROR(ImportTflite(file.substr(0, size), {}), "truncated or damaged") << size;
  }
}

TEST(DamagedFileTest, AnyChangedByteGivesAGraphOrAMessage) {
  const std::string file = SmallNetwork();
  int refused = 0;
  for (size_t i = 0; i < file.size(); ++i) {
    for (const int flip : {0x01, 0x04, 0x80, 0xff}) {
      std::string damaged = file;
      damaged[i] = static_cast<char>(damaged[i] ^ flip);
      const absl::Status status = ImportTflite(damaged, {}).status();
      EXPECT_EQ(status.ok(), status.message().empty());
      refused += status.ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, file.size());
}

TEST(DamagedFileTest, TheBytesNeedNotBeAligned) {
  const std::string shifted = ' ' + SmallNetwork();
  EXPECT_OK(ImportTflite(SharedBytes(nullptr, std::string_view(shifted).substr(1)), {}));
}

TEST(DamagedFileTest, AnyOperatorNamesItselfWhenItsOperandsAreNonsense) {
  std::mt19937 random(1);
  for (const std::string& name : SupportedTfliteOperators()) {
    for (int trial = 0; trial < 100; ++trial) {
      ModelWriter w;
      std::vector<int32_t> inputs(random() % 6);
      for (int32_t& input : inputs) {
        Shape shape(random() % 5);
        for (int64_t& extent : shape) extent = random() % 4;
        std::vector<int32_t> numbers(ElementCount(shape));
        for (int32_t& number : numbers) number = static_cast<int32_t>(random() % 7) - 2;
        input = random() % 2 == 0 ? w.Input(shape) : w.Int32s(shape, numbers);
      }
      const absl::Status status = ImportTflite(w.Finish({w.Apply(name, inputs)}), {}).status();
      if (status.ok()) continue;
      EXPECT_ERROR(status, name + " node 0");
    }
  }
}

}  // namespace
}  // namespace kiln::tflite
