// MediaPipe's operators that crop a feature map around landmarks, and map results back. A transform
// is a matrix [1, 4, 4] that takes the point (x, y, z, 1) of the crop to the whole.

#include <array>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::tflite {
namespace {

struct Points {
  NodeId x, y;
};

// The first version of these operators has other options and half-pixel rules.
void RequireSecondVersion(GraphBuilder& b, const Operator& op) {
  if (op.version() == 2) return;
  b.Fail(absl::StrCat("version ", op.version(), " is not supported"),
         absl::StatusCode::kUnimplemented);
}

Points Rotated(GraphBuilder& b, const Points& points, NodeId cos, NodeId sin) {
  return {b.Map(ScalarOp::kSub, {Mul(b, points.x, cos), Mul(b, points.y, sin)}),
          b.Map(ScalarOp::kAdd, {Mul(b, points.x, sin), Mul(b, points.y, cos)})};
}

Points Transformed(GraphBuilder& b, NodeId transform, const Points& points) {
  const NodeId elements = b.Reshape(transform, {16});
  const auto row = [&](int64_t first) {
    const NodeId from_x = Mul(b, points.x, Take(b, elements, 0, first));
    const NodeId both = Add(b, from_x, Mul(b, points.y, Take(b, elements, 0, first + 1)));
    return Add(b, both, Take(b, elements, 0, first + 3));
  };
  return {row(0), row(4)};
}

// The extent of some coordinates, and their middle.
std::array<NodeId, 2> SizeAndCenter(GraphBuilder& b, NodeId coordinates) {
  const NodeId least = b.Reduce(ScalarOp::kMin, coordinates, {0});
  const NodeId most = b.Reduce(ScalarOp::kMax, coordinates, {0});
  return {Sub(b, most, least), Mul(b, Add(b, most, least), 0.5)};
}

// The crop is the box around a subset of the landmarks, enlarged. It is turned so that the line
// between two landmarks has a given angle in it.
Outputs LandmarksToTransform(GraphBuilder& b, const Operator& op) {
  RequireSecondVersion(b, op);
  FlexOptions options = op.NamedOptions();
  const NodeId landmarks = b.Reshape(op.Input(0), {-1, 3});
  const auto pick = [&](const Ints& indices) {
    const NodeId rows =
        Gather(b, landmarks, b.Integers(indices, {std::ssize(indices)}), 0, Indices::kFromStart);
    return Points{Take(b, rows, 1, 0), Take(b, rows, 1, 1)};
  };
  const Points left = pick({options.Int("left_rotation_idx")});
  const Points right = pick({options.Int("right_rotation_idx")});
  const NodeId slope = b.Map(ScalarOp::kAtan2, {Sub(b, right.y, left.y), Sub(b, right.x, left.x)});
  const NodeId angle = Sub(b, slope, options.Number("target_rotation_radians", 0));
  const NodeId cos = Unary(b, ScalarOp::kCos, angle);
  const NodeId sin = Unary(b, ScalarOp::kSin, angle);

  const Points subset = pick(options.IntList("subset_idxs"));
  const Points upright = Rotated(b, subset, cos, Neg(b, sin));
  const auto [width, center_x] = SizeAndCenter(b, upright.x);
  const auto [height, center_y] = SizeAndCenter(b, upright.y);
  const double columns = options.Number("output_width");
  const double rows = options.Number("output_height");
  if (!(columns >= 1 && rows >= 1)) return {b.Fail("the crop must have a positive size")};
  const NodeId step_x = Mul(b, width, options.Number("scale_x") / columns);
  const NodeId step_y = Mul(b, height, options.Number("scale_y") / rows);
  const Points corner = {Sub(b, center_x, Mul(b, step_x, columns / 2)),
                         Sub(b, center_y, Mul(b, step_y, rows / 2))};
  const Points origin = Rotated(b, corner, cos, sin);

  const NodeId zero = b.Floats({0}, {1});
  const NodeId elements = b.Concat(
      {Mul(b, step_x, cos), Neg(b, Mul(b, step_y, sin)), zero, origin.x, Mul(b, step_x, sin),
       Mul(b, step_y, cos), zero, origin.y, b.Floats({0, 0, 1, 0, 0, 0, 0, 1}, {8})},
      0);
  return {b.Reshape(elements, {1, 4, 4})};
}

// The transform relates the corners of cells. A cell whose centre falls outside those of the input
// is 0.
Outputs TransformImage(GraphBuilder& b, const Operator& op) {
  RequireSecondVersion(b, op);
  FlexOptions options = op.NamedOptions();
  const NodeId image = op.Input(0);
  const auto centers = [&](const std::string& count, int axis) {
    return Add(b, Cast(b, Iota(b, options.Int(count), axis, 3), ValueType::kFloat), 0.5);
  };
  const Points places =
      Transformed(b, op.Input(1), {centers("output_width", 2), centers("output_height", 1)});
  const std::vector<NodeId> positions = {Sub(b, places.y, 0.5), Sub(b, places.x, 0.5)};
  NodeId result = Sample(b, image, positions, {});
  for (int axis = 0; axis < 2; ++axis) {
    const auto last = static_cast<double>(b.extent(image, axis + 1) - 1);
    const NodeId is_inside = Equal(b, positions[axis], Clamp(b, positions[axis], 0, last));
    result = Select(b, Unsqueeze(b, is_inside, {3}), result, 0);
  }
  return {result};
}

// The last axis holds x, y and perhaps z, which stays as it is.
Outputs TransformLandmarks(GraphBuilder& b, const Operator& op) {
  RequireSecondVersion(b, op);
  const NodeId landmarks = op.Input(0);
  const int64_t coordinates = b.extent(landmarks, -1);
  if (coordinates != 2 && coordinates != 3) return {b.Fail("a landmark has 2 or 3 coordinates")};
  const Points moved = Transformed(
      b, op.Input(1), {SliceAxis(b, landmarks, -1, 0, 1), SliceAxis(b, landmarks, -1, 1, 1)});
  return {b.Concat({moved.x, moved.y, SliceAxis(b, landmarks, -1, 2, coordinates - 2)}, -1)};
}

constexpr OperatorRule kTransformRules[] = {
    {"custom:Landmarks2TransformMatrix", LandmarksToTransform},
    {"custom:TransformLandmarks", TransformLandmarks},
    {"custom:TransformTensorBilinear", TransformImage},
};

}  // namespace

std::span<const OperatorRule> TransformRules() { return kTransformRules; }

}  // namespace kiln::tflite
