#include "compiler/graph/constants.h"

#include <functional>
#include <random>

#include "compiler/graph/rows.h"
#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

// As a file has them: not aligned.
NodeId FloatsInFile(GraphBuilder& b, const Shape& shape) {
  const Tensor floats = *b.ConstantValue(Counting(b, shape));
  const auto file = std::make_shared<std::vector<uint8_t>>(1);
  file->insert(file->end(), floats.bytes.begin(), floats.bytes.end());
  return b.Constant(PackedTensor(Encoding::kFloat32, shape, std::span(*file).subspan(1), file));
}

TEST(Parts, CoverAShapeInRowMajorOrder) {
  for (const Shape& shape : {Shape{7}, {3, 1, 5}, {2, 3, 4, 1}}) {
    for (int64_t most = 1; most < 30; ++most) {
      Ints positions;
      ForEachPart(shape, most, [&](const Selection& part) {
        const Ints own = OffsetsOf(part, BroadcastStrides(shape));
        EXPECT_LE(std::ssize(own), most);
        positions.insert(positions.end(), own.begin(), own.end());
        return true;
      });
      EXPECT_EQ(positions, Consecutive(0, ElementCount(shape)));
    }
  }
}

TEST(Recipes, GiveWhatFoldingInMemoryGivesForAnySelection) {
  std::mt19937 random(1);
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  int recipes = 0;
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    GraphBuilder b;
    NodeId x = FloatsInFile(b, {18, 1, 24, 30});
    NodeId plain = b.Unpacked(x);
    for (int step = 0; step < 4; ++step) {
      Shape shape = b.shape(x);
      const int64_t axis = below(4);
      Ints start(4, 0);
      Ints steps(4, 1);
      std::function<NodeId(NodeId)> fold;
      if (const int64_t kind = below(6); kind == 0) {
        Ints permutation = Consecutive(0, 4);
        std::swap(permutation[axis], permutation[below(4)]);
        fold = [&b, permutation](NodeId w) { return b.Transpose(w, permutation); };
      } else if (kind == 1) {
        std::swap(shape[axis], shape[below(4)]);
        fold = [&](NodeId w) { return b.Reshape(w, shape); };
      } else if (kind == 2) {
        steps[axis] = below(3) - 1;
        start[axis] = steps[axis] < 0 ? shape[axis] : below(3) - 1;
        shape[axis] += below(3);
        fold = [&](NodeId w) { return b.Slice(w, start, steps, shape, 0.5); };
      } else if (kind == 3) {
        shape[axis] = 1 + below(2);
        fold = [&, other = Counting(b, shape)](NodeId w) { return b.Concat({other, w}, axis); };
      } else if (kind == 4) {
        Ints picks(shape[axis] + 1);
        for (int64_t& pick : picks) pick = below(shape[axis] + 2) - 1;
        const NodeId indices = b.Integers(picks, {std::ssize(picks)});
        fold = [&, indices](NodeId w) { return b.Gather(w, indices, axis); };
      } else {
        shape[axis] = 1;
        fold = [&, other = Counting(b, shape)](NodeId w) {
          return b.Map(ScalarOp::kDiv, {w, other});
        };
      }
      x = fold(x);
      plain = fold(plain);
    }
    ASSERT_OK(b.status());
    ASSERT_TRUE(IsReadOnDemand(b.node(x)));
    recipes += PackedValue(b.node(x)) == nullptr ? 1 : 0;
    EXPECT_TRUE(FloatsOf(b, x) == FloatsOf(b, plain));

    Selection selection(4);
    for (int i = 0; i < 16; ++i) selection[i % 4].push_back(below(b.extent(x, i % 4)));
    EXPECT_TRUE(ReadNumbers(b.node(x), selection) == ReadNumbers(b.node(plain), selection));
    const Ints positions = OffsetsOf(selection, BroadcastStrides(b.shape(x)));
    EXPECT_TRUE(ReadPositions(b.node(x), positions).bytes ==
                ReadNumbers(b.node(plain), selection).bytes);
  }
  EXPECT_GT(recipes, 30);
}

// Models store the scales of blocks so.
TEST(Weights, ALongVectorStaysInItsFile) {
  GraphBuilder b;
  const NodeId scales = b.Transpose(b.Reshape(FloatsInFile(b, {10000}), {100, 100}), {1, 0});
  EXPECT_NE(PackedValue(b.node(scales)), nullptr);
}

TEST(Recipes, AreReadAtPositionsThatShareNoRowOrColumn) {
  GraphBuilder b;
  const NodeId x = b.Map(ScalarOp::kNeg, {FloatsInFile(b, {600, 601})});
  Ints diagonal;
  Floats expected;
  for (int64_t i = 0; i < 600; ++i) {
    diagonal.push_back(i * 602);
    expected.push_back(-static_cast<float>(i * 602 + 1));
  }
  const Tensor values = ReadPositions(b.node(x), diagonal);
  EXPECT_TRUE(std::ranges::equal(values.As<float>(), expected));
}

TEST(Recipes, DoNotRepeatTheWorkOfSharedOperandsWithoutEnd) {
  GraphBuilder b;
  NodeId x = FloatsInFile(b, {100, 100});
  for (int i = 0; i < 100; ++i) x = b.Map(ScalarOp::kAdd, {x, x});
  EXPECT_EQ(FloatsOf(b, x).front(), 0x1p100F);
}

TEST(Recipes, AreReducedAndEncoded) {
  GraphBuilder b;
  const NodeId x = b.Map(ScalarOp::kRem, {FloatsInFile(b, {100, 100}), b.Scalar(100)});
  EXPECT_EQ(FloatsOf(b, b.Reduce(ScalarOp::kAdd, x, {1})), Floats(100, 4950));
  const NodeId negative = b.Map(ScalarOp::kNeg, {x});
  const NodeId codes = b.Encoded(negative, Encoding::kInt8);
  EXPECT_EQ(EncodingOf(b.node(codes)), Encoding::kInt8);
  EXPECT_TRUE(FloatsOf(b, codes) == FloatsOf(b, negative));
}

TEST(Recipes, CannotMakeVastWeightsOutOfFew) {
  GraphBuilder b;
  NodeId x = FloatsInFile(b, {100, 100});
  for (int i = 0; i < 15; ++i) x = b.Concat({x, x}, 0);
  for (int i = 0; i < 10; ++i) b.Map(ScalarOp::kMul, {x, b.Scalar(i)});
  EXPECT_ERROR(b.status(), "constant folding is over the limit");
}

}  // namespace
}  // namespace kiln
