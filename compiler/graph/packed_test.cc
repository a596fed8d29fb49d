#include <algorithm>
#include <functional>
#include <random>

#include "compiler/graph/large_weights.h"
#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

NodeId RandomCodes(GraphBuilder& b, Encoding encoding, const Shape& shape) {
  std::vector<uint8_t> bytes(PackedBytes(encoding, ElementCount(shape)));
  std::mt19937 random(bytes.size());
  // Floats stay finite without the highest bit of their exponent.
  for (uint8_t& byte : bytes) byte = random() & (IsInteger(encoding) ? 0xff : 0xbf);
  return b.Constant(PackedTensor::Owning(encoding, shape, std::move(bytes)));
}

NodeId InBlocks(GraphBuilder& b, const Shape& shape, const Ints& block, bool has_zero_points) {
  const Shape grid = BlockGrid(shape, block);
  const NodeId zero_points = has_zero_points ? RandomCodes(b, Encoding::kInt4, grid) : b.Scalar(3);
  return b.Dequantize(RandomCodes(b, Encoding::kInt4, shape), Counting(b, grid), zero_points,
                      block);
}

// Whether the view of `x` is still packed. Either way it must have the values of the same view of
// floats.
bool StaysPacked(GraphBuilder& b, NodeId x, const std::function<NodeId(NodeId)>& view) {
  const NodeId packed = view(x);
  const NodeId plain = view(b.Unpacked(x));
  EXPECT_EQ(b.shape(packed), b.shape(plain));
  EXPECT_EQ(FloatsOf(b, packed), FloatsOf(b, plain));
  EXPECT_EQ(b.status(), absl::OkStatus());
  return IsPacked(b.node(packed));
}

TEST(PackedTensor, ReadsEachEncodingFromTheLowestBitsUp) {
  const auto first_two = [](Encoding encoding) {
    const PackedTensor codes = PackedTensor::Owning(encoding, {2}, {0x9e, 0xc0, 0x00, 0x3c});
    return Floats{codes.At(0), codes.At(1)};
  };
  EXPECT_EQ(first_two(Encoding::kFloat16), (Floats{-2.30859375F, 1}));
  EXPECT_EQ(first_two(Encoding::kBfloat16), (Floats{-4.9375F, 0x1p-7F}));
  EXPECT_EQ(first_two(Encoding::kInt8), (Floats{-98, -64}));
  EXPECT_EQ(first_two(Encoding::kUint8), (Floats{158, 192}));
  EXPECT_EQ(first_two(Encoding::kInt4), (Floats{-2, -7}));
  EXPECT_EQ(first_two(Encoding::kUint4), (Floats{14, 9}));
  EXPECT_EQ(first_two(Encoding::kInt2), (Floats{-2, -1}));
  EXPECT_EQ(first_two(Encoding::kUint2), (Floats{2, 3}));
}

TEST(PackedTensor, TransposesAndSplitAxesShareItsBytes) {
  const PackedTensor codes =
      PackedTensor::Owning(Encoding::kInt4, {6, 10}, std::vector<uint8_t>(30));
  const PackedTensor view = codes.Transposed(Ints{1, 0}).Reshaped({1, 5, 2, 6}).value();
  EXPECT_EQ(view.storage().data(), codes.storage().data());
  EXPECT_FALSE(view.Reshaped({60}));
}

TEST(PackedConstants, AShortLastBlockHasAScaleOfItsOwn) {
  GraphBuilder b;
  const NodeId codes = b.Constant(Tensor{DataType::kUint8, {2, 70}, std::vector<uint8_t>(140, 5)});
  const NodeId x = b.Dequantize(codes, Counting(b, {2, 3}), b.Floats({1, 2}, {2, 1}), {1, 32});
  ASSERT_TRUE(IsPacked(b.node(x)));
  const Floats values = FloatsOf(b, x);
  EXPECT_EQ((Floats{values[31], values[32], values[69], values[70], values[139]}),
            (Floats{4, 8, 12, 12, 18}));
}

TEST(PackedConstants, StayPackedThroughTheViewsThatModelsUse) {
  GraphBuilder b;
  for (const NodeId x :
       {RandomCodes(b, Encoding::kFloat16, {24, 96}), RandomCodes(b, Encoding::kInt2, {24, 96}),
        InBlocks(b, {24, 96}, {1, 96}, false), InBlocks(b, {24, 96}, {1, 32}, false)}) {
    const NodeId rows = b.Integers({3, 99, 0, 3}, {2, 2});
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Transpose(w, {1, 0}); }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Reshape(w, {2, 12, 6, 16}); }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Reshape(w, {6, 384}); }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) {
      return b.Slice(w, {23, 16}, {-2, 1}, {9, 70});
    }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Slice(w, {-1, 0}, {1, 1}, {26, 99}); }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Concat({w, w}, 1); }));
    EXPECT_TRUE(StaysPacked(b, x, [&](NodeId w) { return b.Gather(w, rows, 0); }));
  }
}

TEST(PackedConstants, AnyChainOfViewsKeepsTheirValues) {
  std::mt19937 random(1);
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  int packed = 0;
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    GraphBuilder b;
    const auto draw = [&](const Shape& shape) {
      Ints block;
      for (const int64_t extent : shape) block.push_back(1 + below(extent + 2));
      return InBlocks(b, shape, block, below(2) == 0);
    };
    NodeId x = draw({6, 8, 12});
    for (int step = 0; step < 3; ++step) {
      Shape shape = b.shape(x);
      const int64_t axis = below(3);
      Ints start(3, 0);
      Ints steps(3, 1);
      std::function<NodeId(NodeId)> view;
      if (const int64_t kind = below(5); kind == 0) {
        view = [&](NodeId w) { return b.Transpose(w, {axis, (axis + 2) % 3, (axis + 1) % 3}); };
      } else if (kind == 1) {
        for (const int64_t factor : {2, 3, 2}) {
          if (shape[axis] % factor != 0) continue;
          shape[axis] /= factor;
          shape[below(3)] *= factor;
        }
        view = [&](NodeId w) { return b.Reshape(w, shape); };
      } else if (kind == 2) {
        start[axis] = below(7) - 2;
        steps[axis] = below(2) == 0 ? 1 : below(5) - 2;
        shape[axis] = 1 + below(shape[axis] + 2);
        view = [&](NodeId w) { return b.Slice(w, start, steps, shape, trial % 4 == 0 ? 0.5 : 0); };
      } else if (kind == 3) {
        shape[axis] = 2 + below(8);
        view = [&, other = draw(shape)](NodeId w) { return b.Concat({w, other}, axis); };
      } else {
        const NodeId picks = b.Integers({below(9), below(9), below(9) - 1, 1, 2}, {5});
        view = [&, picks](NodeId w) { return b.Gather(w, picks, axis); };
      }
      packed += StaysPacked(b, x, view) ? 1 : 0;
      x = view(x);
    }
  }
  EXPECT_GT(packed, 400);
}

TEST(PackedConstants, StayPackedWhereAModelSpellsTheirDequantisationOut) {
  GraphBuilder b;
  EXPECT_TRUE(StaysPacked(b, RandomCodes(b, Encoding::kUint8, {20, 30}), [&](NodeId codes) {
    const NodeId floats = b.Map(ScalarOp::kToFloat, {codes});
    return b.Map(ScalarOp::kMul,
                 {Counting(b, {20, 1}), b.Map(ScalarOp::kSub, {floats, Counting(b, {30})})});
  }));
}

TEST(PackedConstants, FoldLikeAnyOther) {
  GraphBuilder b;
  const NodeId x = InBlocks(b, {8, 64}, {1, 16}, true);
  EXPECT_FALSE(StaysPacked(b, x, [&](NodeId w) {
    return b.Map(ScalarOp::kSub, {w, b.Scalar(1)});
  }));
  EXPECT_FALSE(StaysPacked(b, x, [&](NodeId w) { return b.MatMul(Counting(b, {3, 8}), w); }));
}

TEST(LargeWeights, AreInterpretedInPartsWithTheSameResults) {
  const Shape shape = {1100, 1000};
  Tensor x = Tensor::Zeros(DataType::kFloat32, {2, 1100});
  for (size_t i = 0; i < 2200; ++i) x.As<float>()[i] = static_cast<float>(i % 5) - 2;
  Tensor rows = Tensor::Zeros(DataType::kInt32, {3});
  std::ranges::copy(std::array{1099, 33, 5000}, rows.As<int32_t>().begin());
  int64_t largest_seen = 0;
  const auto run = [&](bool packed) {
    GraphBuilder b;
    NodeId w = InBlocks(b, shape, {32, 3}, true);
    EXPECT_TRUE(IsLargeWeights(b.node(w)));
    if (!packed) w = b.Unpacked(w);
    const NodeId input = FloatInput(b, x.shape);
    const NodeId picks = b.Input("rows", DataType::kInt32, rows.shape);
    const NodeId image = b.Reshape(input, {1, 4, 550});
    const Graph graph = FinishWith(b, {b.MatMul(input, w), b.Gather(w, picks, 0),
                                       b.Conv(image, b.Reshape(w, {2, 550, 1000}), {})})
                            .value();
    largest_seen = 0;
    return Interpreter(graph)
        .Run(std::vector{x, rows},
             [&](const Node&, const Tensor& value) {
               largest_seen = std::max(largest_seen, ElementCount(value.shape));
             })
        .value();
  };
  const std::vector<Tensor> expected = run(false);
  EXPECT_TRUE(run(true) == expected);
  EXPECT_LT(largest_seen, ElementCount(shape) / 4);
}

TEST(PackedConstants, NeedAScaleForEachBlock) {
  GraphBuilder b;
  b.Dequantize(RandomCodes(b, Encoding::kInt4, {8, 64}), Counting(b, {8, 3}), b.Scalar(0), {1, 16});
  EXPECT_ERROR(b.status(), "[8, 3] do not fit the blocks [8, 4]");
}

}  // namespace
}  // namespace kiln
