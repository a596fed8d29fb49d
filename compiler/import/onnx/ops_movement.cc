// Operators that rearrange a tensor.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

NodeId LowerIdentity(GraphBuilder& /*b*/, Call& call) { return call.Result(call.AnyInput(0)); }

NodeId LowerDropout(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  for (const char* name : {"is_test", "ratio", "seed"}) call.IgnoreAttribute(name);
  call.IgnoreInput(1);
  const bool is_training = call.Has(2) && call.ConstantInt(2, "the training mode") != 0;
  if (is_training && (!call.Has(1) || call.ConstantFloat(1, "the ratio") != 0)) {
    return Refuse(b, "training mode, which is random,");
  }
  call.SetOutput(1, FilledLike(b, x, 1, call.opset() < 10 ? b.type(x) : ValueType::kBool));
  return x;
}

NodeId LowerReshape(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Sizes shape = call.Has(1) ? ReadShape(b, call.Input(1), "the input 'shape'")
                            : call.RequiredSizes("shape", 1);
  const bool zero_copies = !call.Flag("allowzero");
  for (int axis = 0; zero_copies && axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = b.size(x, axis);
  }
  return ReshapeToSizes(b, x, shape);
}

NodeId LowerFlatten(GraphBuilder& b, Call& call) {
  return Flatten(b, call.Input(0), call.Int("axis", 1));
}

NodeId LowerSqueeze(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = call.List("axes", 1).value_or(Ints{});
  if (!axes.empty()) return Squeeze(b, x, axes);
  return SqueezeAll(b, x);
}

NodeId LowerUnsqueeze(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Unsqueeze(b, x, call.RequiredList("axes", 1));
}

NodeId LowerTranspose(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Ints reversed = AxisRange(0, b.rank(x));
  std::ranges::reverse(reversed);
  const Ints permutation = call.IntList("perm");
  return b.Transpose(x, permutation.empty() ? reversed : permutation);
}

NodeId LowerConcat(GraphBuilder& b, Call& call) {
  std::vector<NodeId> parts;
  parts.reserve(call.input_count());
  for (int i = 0; i < call.input_count(); ++i) parts.push_back(call.Input(i));
  // Exporters join an empty vector with tensors of any shape.
  const auto is_empty = [&](NodeId part) { return ElementCount(b.shape(part)) == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  return b.Concat(parts, call.opset() < 4 ? call.Int("axis", 1) : call.Int("axis"));
}

// Parts of one size, but for a smaller last one.
Sizes EvenSplit(GraphBuilder& b, Size extent, int64_t parts) {
  Sizes sizes(parts, (extent + (parts - 1)) / parts);
  for (Size& size : sizes) {
    size = b.Compute(ScalarOp::kMin, size, extent);
    extent = extent - size;
  }
  return sizes;
}

NodeId LowerSplit(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const int64_t axis = call.Int("axis", 0);
  const Size extent = b.size(x, axis);
  const int64_t parts = call.output_count();
  Sizes sizes = call.Has(1) ? ReadShape(b, call.Input(1), "the input 'split'")
                            : ToSizes(call.IntList("split"));
  if (sizes.empty()) sizes = EvenSplit(b, extent, parts);
  const std::vector<NodeId> outputs = Split(b, x, axis, sizes);
  if (std::ssize(outputs) != parts || call.Int("num_outputs", parts) != parts) {
    return b.Fail(
        absl::StrCat("cannot split into ", parts, " outputs of ", sizes.size(), " sizes"));
  }
  for (int i = 1; i < parts; ++i) call.SetOutput(i, outputs[i]);
  return outputs[0];
}

// x[start:end:step] along one axis, with the bounds cut to it.
NodeId SliceWithin(GraphBuilder& b, NodeId x, int64_t axis, const Size& start, const Size& end,
                   int64_t step) {
  const Size size = b.size(x, axis);
  if (size == 0 && step != 0) return x;
  const Size highest = step > 0 ? size : size - 1;
  const Size first = ResolvePosition(b, start, size, 0, highest);
  return SliceBetween(b, x, axis, first, ResolvePosition(b, end, size, step > 0 ? 0 : -1, highest),
                      step);
}

NodeId LowerSlice(GraphBuilder& b, Call& call) {
  NodeId x = call.Input(0);
  const Sizes starts = call.RequiredSizes("starts", 1);
  const Sizes ends = call.RequiredSizes("ends", 2);
  const Ints axes = call.List("axes", 3).value_or(AxisRange(0, std::ssize(starts)));
  const Ints steps = call.List("steps", 4).value_or(Ints(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return b.Fail("starts, ends, axes and steps must be of one length");
  }
  for (size_t i = 0; i < starts.size() && b.ok(); ++i) {
    x = SliceWithin(b, x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

// One amount per axis of `x`, from those of the listed axes.
Sizes Spread(GraphBuilder& b, NodeId x, const Ints& axes, std::span<const Size> amounts) {
  Sizes all(b.rank(x));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = b.Axis(axes[i], b.rank(x));
    if (b.ok()) all[axis] = amounts[i];
  }
  return all;
}

// Leaves the amounts that add something, and returns those that are known to crop.
Ints TakeCrops(Sizes& amounts) {
  Ints crops;
  for (Size& amount : amounts) {
    crops.push_back(amount.is_constant() ? std::min<int64_t>(amount.constant(), 0) : 0);
    amount = amount - crops.back();
  }
  return crops;
}

NodeId LowerPad(GraphBuilder& b, Call& call) {
  using enum PadMode;
  NodeId x = call.Input(0);
  const Sizes pads = call.RequiredSizes("pads", 1);
  const Ints axes = call.List("axes", 3).value_or(AxisRange(0, b.rank(x)));
  if (pads.size() != 2 * axes.size()) {
    return b.Fail(absl::StrCat("pads ", ToString(ShapeFor(pads)), " must be two numbers per axis"));
  }
  Sizes before = Spread(b, x, axes, pads);
  Sizes after = Spread(b, x, axes, std::span(pads).subspan(axes.size()));
  const auto mode = call.Choice<PadMode>(
      "mode", {{"constant", kConstant}, {"reflect", kReflect}, {"edge", kEdge}, {"wrap", kWrap}});
  // What is cropped does not come back as padding on the other side.
  if (mode != kConstant) x = Pad(b, x, TakeCrops(before), TakeCrops(after));
  const NodeId fill = call.Has(2) ? call.Input(2) : b.Scalar(call.Float("value", 0), b.type(x));
  return b.ok() ? PadBySizes(b, x, before, after, mode, fill) : x;
}

NodeId LowerCenterCropPad(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Shape shape = call.ConstantInts(1, "the shape");
  const Ints axes = call.Has("axes") ? call.IntList("axes") : AxisRange(0, b.rank(x));
  if (shape.size() != axes.size()) return b.Fail("the shape must have one extent per axis");
  Sizes before;
  Sizes after;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = shape[i] - b.extent(x, axes[i]);
    before.emplace_back(growth / 2);
    after.emplace_back(growth - growth / 2);
  }
  before = Spread(b, x, axes, before);
  return Pad(b, x, ShapeFor(before), ShapeFor(Spread(b, x, axes, after)));
}

// The tensor and the shape broadcast to each other.
NodeId LowerExpand(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Sizes shape = ReadShape(b, call.Input(1), "the shape");
  if (std::ssize(shape) < b.rank(x)) shape.insert(shape.begin(), b.rank(x) - shape.size(), 1);
  for (int axis = -b.rank(x); axis < 0; ++axis) {
    if (shape.end()[axis] == 1) shape.end()[axis] = b.size(x, axis);
  }
  return BroadcastToSizes(b, x, shape);
}

NodeId LowerTile(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return TileBySizes(b, x, ReadShape(b, call.Input(1), "the repeats"));
}

DepthOrder ReadDepthOrder(Call& call) {
  return call.Choice<DepthOrder>(
      "mode", {{"DCR", DepthOrder::kBlockMajor}, {"CRD", DepthOrder::kChannelMajor}});
}

NodeId LowerDepthToSpace(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  const int64_t block = call.Int("blocksize");
  return ToChannelsFirst(b, DepthToSpace(b, x, block, ReadDepthOrder(call)));
}

NodeId LowerSpaceToDepth(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  const int64_t block = call.Int("blocksize");
  NodeId deep = SpaceToDepth(b, x, block);
  if (ReadDepthOrder(call) == DepthOrder::kChannelMajor && b.ok()) {
    const Shape s = b.shape(deep);
    const NodeId blocks = b.Reshape(deep, {s[0], s[1], s[2], block * block, b.extent(x, -1)});
    deep = b.Reshape(MoveAxis(b, blocks, -1, -2), s);
  }
  return ToChannelsFirst(b, deep);
}

}  // namespace

OperatorTable MovementOperators() {
  return {
      {"CenterCropPad", LowerCenterCropPad},
      {"Concat", LowerConcat},
      {"DepthToSpace", LowerDepthToSpace},
      {"Dropout", LowerDropout},
      {"Expand", LowerExpand},
      {"Flatten", LowerFlatten},
      {"Identity", LowerIdentity},
      {"Pad", LowerPad},
      {"Reshape", LowerReshape},
      {"Slice", LowerSlice},
      {"SpaceToDepth", LowerSpaceToDepth},
      {"Split", LowerSplit},
      {"Squeeze", LowerSqueeze},
      {"Tile", LowerTile},
      {"Transpose", LowerTranspose},
      {"Unsqueeze", LowerUnsqueeze},
  };
}

}  // namespace kiln::onnx
