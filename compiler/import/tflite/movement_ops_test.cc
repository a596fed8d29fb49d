// The shape, indexing and image operators.

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

using fb::Padding;

using ShapeTest = ImportedModelTest;

TEST_F(ShapeTest, ReshapesAndRearrangements) {
  const int x = Counting({2, 1, 3});
  const std::vector<int32_t> new_shape = {3, -1};
  Expect(w.Apply("RESHAPE", {x, w.Vector({-1})}), {6}, CountTo(6));
  Expect(w.Apply("RESHAPE", {x}, fb::CreateReshapeOptionsDirect(buffer, &new_shape)), {3, 2},
         CountTo(6));
  Expect(w.Apply("SQUEEZE", {x}), {2, 3}, CountTo(6));
  Expect(w.Apply("EXPAND_DIMS", {x, w.Vector({-1})}), {2, 1, 3, 1}, CountTo(6));
  Expect(w.Apply("TRANSPOSE", {x, w.Vector({2, 0, 1})}), {3, 2, 1}, {1, 4, 2, 5, 3, 6});
  Expect(w.Apply("REVERSE_V2", {x, w.Vector({0, -1})}), {2, 1, 3}, {6, 5, 4, 3, 2, 1});
  const int pair = Counting({2, 1});
  Expect(w.Apply("TILE", {pair, w.Vector({2, 2})}), {4, 2}, {1, 1, 2, 2, 1, 1, 2, 2});
  Expect(w.Apply("BROADCAST_TO", {pair, w.Vector({1, 2, 2})}), {1, 2, 2}, {1, 1, 2, 2});
  Check();
}

TEST_F(ShapeTest, JoinsAndSplits) {
  const int x = Counting({2, 2});
  Expect(w.Apply("CONCATENATION", {x, x}, fb::CreateConcatenationOptions(buffer, -1)), {2, 4},
         {1, 2, 1, 2, 3, 4, 3, 4});
  Expect(w.Apply("PACK", {x, x}, fb::CreatePackOptions(buffer, 2, -1)), {2, 2, 2},
         {1, 1, 2, 2, 3, 3, 4, 4});
  const auto second_part = [&](const char* name, const std::vector<int32_t>& inputs,
                               const ModelWriter::Options& options) {
    const std::vector<int32_t> parts = {w.Add({}), w.Add({})};
    w.AddOperator(name, inputs, parts, options);
    return parts[1];
  };
  Expect(second_part("UNPACK", {x}, fb::CreateUnpackOptions(buffer, 2, 1)), {2}, {2, 4});
  Expect(second_part("SPLIT", {w.Vector({0}), x}, {}), {1, 2}, {3, 4});
  Expect(second_part("SPLIT_V", {Counting({5}), w.Vector({-1, 2}), w.Vector({0})}, {}), {2},
         {4, 5});
  Check();
}

TEST_F(ShapeTest, Pads) {
  const int x = Counting({3});
  const int margins = w.Int32s({1, 2}, {2, 1});
  Expect(w.Apply("PAD", {x, margins}), {6}, {0, 0, 1, 2, 3, 0});
  Expect(w.Apply("PADV2", {x, margins, Input({}, {9})}), {6}, {9, 9, 1, 2, 3, 9});
  Expect(w.Apply("MIRROR_PAD", {x, margins}), {6}, {3, 2, 1, 2, 3, 2});
  Expect(w.Apply("MIRROR_PAD", {x, margins}, fb::CreateMirrorPadOptions(buffer, true)), {6},
         {2, 1, 1, 2, 3, 3});
  Check();
}

TEST_F(ShapeTest, BlocksMoveToDepthOrBatchAndBack) {
  const int x = Counting({1, 2, 4, 1});
  const int deep = w.Apply("SPACE_TO_DEPTH", {x}, fb::CreateSpaceToDepthOptions(buffer, 2));
  Expect(deep, {1, 1, 2, 4}, {1, 2, 5, 6, 3, 4, 7, 8});
  Expect(w.Apply("DEPTH_TO_SPACE", {deep}, fb::CreateDepthToSpaceOptions(buffer, 2)), {1, 2, 4, 1},
         CountTo(8));
  const int blocks = w.Vector({2, 2});
  const int margins = w.Int32s({2, 2}, {0, 0, 1, 0});
  const int batches = w.Apply("SPACE_TO_BATCH_ND", {Counting({2, 2, 1, 1}), blocks, margins});
  Expect(batches, {8, 1, 1, 1}, {0, 0, 1, 3, 0, 0, 2, 4});
  Expect(w.Apply("BATCH_TO_SPACE_ND", {batches, blocks, margins}), {2, 2, 1, 1}, CountTo(4));
  Check();
}

TEST_F(ShapeTest, ShapeArithmeticFolds) {
  const int x = Counting({2, 1});
  const int shape = Typed(w.Apply("SHAPE", {x}), Type::INT32);
  const int wider = Typed(w.Apply("BROADCAST_ARGS", {shape, w.Vector({2})}), Type::INT32);
  Expect(w.Apply("FILL", {wider, Input({}, {7})}), {2, 2}, {7, 7, 7, 7});
  const int rank = Typed(w.Apply("RANK", {x}), Type::INT32);
  Expect(Typed(w.Apply("RANGE", {rank, w.Vector({-3}), w.Vector({-2})}), Type::INT32), {3},
         {2, 0, -2});
  Check();
}

TEST_F(ShapeTest, AShapeKnownOnlyAtRunTimeIsRefused) {
  EXPECT_ERROR(
      ImportStatus(w.Apply("RESHAPE", {w.Input({4}), w.Input({2}, Type::INT32)})),
      "RESHAPE node 0 (t2): the new shape, or a bound on it, must be known when compiling");
}

using IndexingTest = ImportedModelTest;

TEST_F(IndexingTest, StridedSliceIndexesAsNumpyDoes) {
  const int x = Counting({2, 4});
  const auto slice = [&](const std::vector<int32_t>& starts, const std::vector<int32_t>& stops,
                         const std::vector<int32_t>& steps, auto... masks) {
    return w.Apply("STRIDED_SLICE", {x, w.Vector(starts), w.Vector(stops), w.Vector(steps)},
                   fb::CreateStridedSliceOptions(buffer, masks...));
  };
  // x[1:99, -1:0:-2]
  Expect(slice({1, -1}, {99, 0}, {1, -2}), {1, 2}, {8, 6});
  // x[::-1]
  Expect(slice({0}, {0}, {-1}, 1, 1), {2, 4}, {5, 6, 7, 8, 1, 2, 3, 4});
  // x[None, ..., -1]
  Expect(slice({0, 0, -1}, {0, 0, 0}, {1, 1, 1}, 0, 0, 2, 1, 4), {1, 2}, {4, 8});
  // x[1:1]
  Expect(slice({1}, {1}, {1}), {0, 4}, {});
  // The ends count from the starts.
  Expect(slice({1, 1}, {1, 2}, {1, 1}, 0, 0, 0, 0, 0, true), {1, 2}, {6, 7});
  Check();
}

TEST_F(IndexingTest, SlicesMayStartWhereAnInputSays) {
  const int x = Counting({2, 3});
  const int start = Input({2}, {1, 1}, Type::INT32);
  Expect(w.Apply("SLICE", {x, w.Vector({0, 1}), w.Vector({1, -1})}), {1, 2}, {2, 3});
  Expect(w.Apply("SLICE", {x, start, w.Vector({1, 2})}), {1, 2}, {5, 6});
  Expect(w.Apply("DYNAMIC_UPDATE_SLICE", {x, w.Floats({2, 1}, {8, 9}), start}), {2, 3},
         {1, 8, 3, 4, 9, 6});
  Check();
}

TEST_F(IndexingTest, Gathers) {
  const int x = Counting({2, 3});
  const int indices = Input({2}, {1, 0}, Type::INT64);
  Expect(w.Apply("GATHER", {x, indices}, fb::CreateGatherOptions(buffer, 1)), {2, 2}, {2, 1, 5, 4});
  Expect(w.Apply("GATHER", {x, indices}, fb::CreateGatherOptions(buffer, 1, 1)), {2}, {2, 4});
  Expect(w.Apply("GATHER_ND", {x, indices}), {}, {4});
  Expect(w.Apply("EMBEDDING_LOOKUP", {indices, x}), {2, 3}, {4, 5, 6, 1, 2, 3});
  Expect(w.Apply("ONE_HOT", {indices, w.Vector({3}), w.Floats({}, {5}), w.Floats({}, {-1})},
                 fb::CreateOneHotOptions(buffer, -1)),
         {2, 3}, {-1, 5, -1, 5, -1, -1});
  Check();
}

using ImageTest = ImportedModelTest;

TEST_F(ImageTest, PaddingTakesNoPartInAPool) {
  const int x = Input({1, 1, 3, 1}, {-1, -7, -5});
  const auto options = fb::CreatePool2DOptions(buffer, Padding::SAME, 2, 1, 2, 1);
  Expect(w.Apply("AVERAGE_POOL_2D", {x}, options), {1, 1, 2, 1}, {-4, -5});
  Expect(w.Apply("MAX_POOL_2D", {x}, options), {1, 1, 2, 1}, {-1, -5});
  Expect(w.Apply("L2_POOL_2D", {x}, options), {1, 1, 2, 1}, {5, 5});
  Check();
}

TEST_F(ImageTest, ResizeModes) {
  const int x = Input({1, 1, 3, 1}, {0, 10, 20});
  const int size = w.Vector({1, 5});
  const auto bilinear = [&](bool align_corners, bool half_pixel, const Values& values) {
    Expect(w.Apply("RESIZE_BILINEAR", {x, size},
                   fb::CreateResizeBilinearOptions(buffer, align_corners, half_pixel)),
           {1, 1, 5, 1}, values);
  };
  bilinear(false, false, {0, 6, 12, 18, 20});
  bilinear(true, false, {0, 5, 10, 15, 20});
  bilinear(false, true, {0, 4, 10, 16, 20});
  const auto nearest = [&](bool align_corners, bool half_pixel, const Values& values) {
    Expect(w.Apply("RESIZE_NEAREST_NEIGHBOR", {x, size},
                   fb::CreateResizeNearestNeighborOptions(buffer, align_corners, half_pixel)),
           {1, 1, 5, 1}, values);
  };
  nearest(false, false, {0, 0, 10, 10, 20});
  nearest(true, false, {0, 10, 10, 20, 20});
  nearest(false, true, {0, 0, 10, 20, 20});
  nearest(true, true, {0, 10, 10, 20, 20});
  Check();
}

TEST_F(ImageTest, UnpoolingPutsMaximaBack) {
  const auto options = ModelWriter::Options::Custom({1, 2, 2, 2, 2, 0});
  const std::vector<int32_t> pooled = {w.Add({}), w.Add({})};
  w.AddOperator("custom:MaxPoolingWithArgmax2D",
                {Input({1, 2, 4, 1}, {1, 4, -5, -6, 4, 3, -2, -7})}, pooled, options);
  Expect(pooled[0], {1, 1, 2, 1}, {4, -2});
  Expect(pooled[1], {1, 1, 2, 1}, {1, 2});
  Expect(w.Apply("custom:MaxUnpooling2D", pooled, options), {1, 2, 4, 1},
         {0, 4, 0, 0, 0, 0, -2, 0});
  Check();
}

TEST_F(ImageTest, UnpoolingWindowsMayOverlap) {
  const int y = w.Apply("custom:MaxUnpooling2D",
                        {Input({1, 1, 3, 1}, {7, 8, 9}), Input({1, 1, 3, 1}, {2, 2, 0})},
                        ModelWriter::Options::Custom({2, 2, 1, 3, 1, 0}));
  Expect(y, {1, 1, 7, 1}, {0, 0, 7, 0, 9, 0, 0});
  Check();
}

TEST_F(ImageTest, ResamplerReadsZerosOutside) {
  const int image = Counting({1, 2, 2, 1});
  const int positions = Input({1, 1, 4, 2}, {1, 0, 0.5, 0.5, -0.5, 1, 5, 0});
  Expect(w.Apply("custom:Resampler", {image, positions}), {1, 1, 4, 1}, {2, 2.5, 1.5, 0});
  Check();
}

}  // namespace
}  // namespace kiln::tflite
