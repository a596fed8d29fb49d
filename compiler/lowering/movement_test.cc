#include "compiler/lowering/movement.h"

#include <functional>
#include <string>

#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

constexpr Indices kEnds = Indices::kFromEitherEnd;

TEST(Movement, Axes) {
  GraphBuilder b;
  const NodeId x = Counting(b, {2, 1, 3});
  EXPECT_EQ(b.shape(Squeeze(b, x, {-2})), (Shape{2, 3}));
  EXPECT_EQ(b.shape(Unsqueeze(b, x, {-1, 0})), (Shape{1, 2, 1, 3, 1}));
  EXPECT_EQ(b.shape(MoveAxis(b, x, 0, -1)), (Shape{1, 3, 2}));
  EXPECT_EQ(FloatsOf(b, SliceAxis(b, x, -1, 2, 2, -2)), (Floats{3, 1, 6, 4}));
  EXPECT_EQ(FloatsOf(b, Reverse(b, x, {0})), (Floats{4, 5, 6, 1, 2, 3}));
}

TEST(Movement, Pads) {
  GraphBuilder b;
  const NodeId x = Counting(b, {3});
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {2}, {-1}, PadMode::kConstant, 9)), (Floats{9, 9, 1, 2}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {2}, {3}, PadMode::kReflect)), (Floats{3, 2, 1, 2, 3, 2, 1, 2}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {2}, {1}, PadMode::kSymmetric)), (Floats{2, 1, 1, 2, 3, 3}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {2}, {1}, PadMode::kEdge)), (Floats{1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {2}, {1}, PadMode::kWrap)), (Floats{2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(FloatsOf(b, PadWith(b, x, {0}, {1}, b.Floats({7}, {1}))), (Floats{1, 2, 3, 7}));
}

TEST(Movement, PadsPastAWholeCopyAndCropsTheOtherEnd) {
  GraphBuilder b;
  const NodeId x = Counting(b, {3});
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {5}, {-1}, PadMode::kReflect)), (Floats{2, 1, 2, 3, 2, 1, 2}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {-2}, {5}, PadMode::kSymmetric)), (Floats{3, 3, 2, 1, 1, 2}));
  EXPECT_EQ(FloatsOf(b, Pad(b, x, {4}, {-2}, PadMode::kWrap)), (Floats{3, 1, 2, 3, 1}));
  EXPECT_EQ(FloatsOf(b, Pad(b, Counting(b, {1}), {1}, {1}, PadMode::kReflect)), (Floats{1, 1, 1}));
}

TEST(Movement, ALongPadStoresNoTableOfItsLength) {
  GraphBuilder b;
  const int64_t pad = int64_t{1} << 28;
  const NodeId padded = Pad(b, FloatInput(b, {4}), {0}, {pad}, PadMode::kReflect);
  ASSERT_OK(b.status());
  EXPECT_EQ(b.shape(padded), Shape{pad + 4});
  for (NodeId id = {0}; id.index < padded.index; ++id.index) {
    if (b.ConstantValue(id) == nullptr) continue;
    EXPECT_LT(ElementCount(b.shape(id)), pad / 100);
  }
}

TEST(Movement, Repeats) {
  GraphBuilder b;
  EXPECT_EQ(FloatsOf(b, BroadcastTo(b, Counting(b, {2, 1}), {1, 2, 2})), (Floats{1, 1, 2, 2}));
  EXPECT_EQ(FloatsOf(b, Tile(b, Counting(b, {2, 1}), {2, 2})), (Floats{1, 1, 2, 2, 1, 1, 2, 2}));
  const int64_t count = (int64_t{1} << 20) + 2;
  EXPECT_EQ(IntsOf(b, SliceAxis(b, Iota(b, count), 0, count - 3, 3)),
            (Ints{count - 3, count - 2, count - 1}));
}

TEST(Movement, Gathers) {
  GraphBuilder b;
  const NodeId x = Counting(b, {2, 3});
  const NodeId indices = b.Integers({-1, 0, 1, 2}, {2, 2});
  EXPECT_EQ(FloatsOf(b, Gather(b, x, indices, 1, kEnds)), (Floats{3, 1, 2, 3, 6, 4, 5, 6}));
  EXPECT_EQ(FloatsOf(b, Gather(b, x, indices, 1, kEnds, 1)), (Floats{3, 1, 5, 6}));
  EXPECT_EQ(FloatsOf(b, GatherElements(b, x, indices, 1, kEnds)), (Floats{3, 1, 5, 6}));
  EXPECT_EQ(FloatsOf(b, GatherElements(b, x, indices, 0, Indices::kClamped)), (Floats{1, 2, 4, 5}));
  EXPECT_EQ(FloatsOf(b, GatherNd(b, x, indices, kEnds)), (Floats{4, 6}));
  EXPECT_EQ(FloatsOf(b, GatherNd(b, x, b.Integers({2, 0}, {2, 1}), kEnds, 1)), (Floats{3, 4}));
  ASSERT_OK(b.status());
  Gather(b, x, indices, 1, Indices::kFromStart);
  EXPECT_ERROR(b.status(), "an index is outside the range from 0 to 2");
}

TEST(Movement, Blocks) {
  GraphBuilder b;
  const NodeId deep = Counting(b, {1, 1, 2, 4});
  const NodeId wide = DepthToSpace(b, deep, 2);
  EXPECT_EQ(FloatsOf(b, wide), (Floats{1, 2, 5, 6, 3, 4, 7, 8}));
  EXPECT_EQ(FloatsOf(b, SpaceToDepth(b, wide, 2)), FloatsOf(b, deep));
  EXPECT_EQ(FloatsOf(b, DepthToSpace(b, Counting(b, {1, 1, 1, 8}), 2, DepthOrder::kChannelMajor)),
            (Floats{1, 5, 2, 6, 3, 7, 4, 8}));
}

TEST(Movement, NamesWhatIsWrong) {
  using Mistake = std::function<void(GraphBuilder&, NodeId)>;
  const std::vector<std::pair<std::string, Mistake>> mistakes = {
      {"cannot squeeze", [](auto& b, NodeId x) { Squeeze(b, x, {0}); }},
      {"repeat",
       [](auto& b, NodeId x) {
         Unsqueeze(b, x, {0, -4});
       }},
      {"do not lie inside", [](auto& b, NodeId x) { SliceAxis(b, x, 1, 1, 3); }},
      {"cannot pad", [](auto& b, NodeId x) { Pad(b, x, {1}, {1}); }},
      {"negative extent",
       [](auto& b, NodeId x) {
         Pad(b, x, {0, -4}, {0, 0}, PadMode::kEdge);
       }},
      {"cannot broadcast",
       [](auto& b, NodeId x) {
         BroadcastTo(b, x, {4, 3});
       }},
      {"cannot tile",
       [](auto& b, NodeId x) {
         Tile(b, x, {1, -1});
       }},
      {"too many",
       [](auto& b, NodeId x) {
         GatherNd(b, x, b.Integers({0, 0, 0}, {3}), kEnds);
       }},
      {"cannot move blocks", [](auto& b, NodeId x) { DepthToSpace(b, x, 2); }},
  };
  for (const auto& [message, mistake] : mistakes) {
    GraphBuilder b;
    mistake(b, FloatInput(b, {2, 3}));
    EXPECT_ERROR(b.status(), message);
  }
}

}  // namespace
}  // namespace kiln
