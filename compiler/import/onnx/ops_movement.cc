// Operators that rearrange a tensor in a way that is known when compiling.
#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/movement.h"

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
  call.SetOutput(1, b.Filled(1, call.opset() < 10 ? b.type(x) : ValueType::kBool, b.shape(x)));
  return x;
}

NodeId LowerReshape(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Shape shape = call.RequiredList("shape", 1);
  const bool zero_copies = !call.Flag("allowzero");
  for (int axis = 0; zero_copies && axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = b.extent(x, axis);
  }
  return b.Reshape(x, shape);
}

NodeId LowerFlatten(GraphBuilder& b, Call& call) {
  return Flatten(b, call.Input(0), call.Int("axis", 1));
}

NodeId LowerSqueeze(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = call.List("axes", 1).value_or(Ints{});
  if (!axes.empty()) return Squeeze(b, x, axes);
  Shape shape = b.shape(x);
  std::erase(shape, 1);
  return b.Reshape(x, shape);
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
Ints EvenSplit(int64_t extent, int64_t parts) {
  Ints sizes(parts, (extent + parts - 1) / parts);
  for (int64_t& size : sizes) {
    size = std::min(size, extent);
    extent -= size;
  }
  return sizes;
}

NodeId LowerSplit(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const int64_t axis = call.Int("axis", 0);
  const int64_t extent = b.extent(x, axis);
  const int64_t parts = call.output_count();
  Ints sizes = call.List("split", 1).value_or(Ints{});
  if (sizes.empty()) sizes = EvenSplit(extent, parts);
  if (std::ssize(sizes) != parts || call.Int("num_outputs", parts) != parts ||
      std::reduce(sizes.begin(), sizes.end()) != extent) {
    return b.Fail(absl::StrCat("cannot split an extent of ", extent, " into ", parts,
                               " outputs of sizes ", ToString(sizes)));
  }
  int64_t start = sizes[0];
  for (int i = 1; i < parts; start += sizes[i++]) {
    call.SetOutput(i, SliceAxis(b, x, axis, start, sizes[i]));
  }
  return SliceAxis(b, x, axis, 0, sizes[0]);
}

// x[start:end:step] along one axis, with the bounds cut to it.
NodeId SliceBetween(GraphBuilder& b, NodeId x, int64_t axis, int64_t start, int64_t end,
                    int64_t step) {
  if (step == 0) return b.Fail("a step must not be 0");
  const int64_t extent = b.extent(x, axis);
  if (extent == 0) return x;
  const int64_t highest = step > 0 ? extent : extent - 1;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, highest);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, highest);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return SliceAxis(b, x, axis, start, (distance + std::abs(step) - 1) / std::abs(step), step);
}

NodeId LowerSlice(GraphBuilder& b, Call& call) {
  NodeId x = call.Input(0);
  const Ints starts = call.RequiredList("starts", 1);
  const Ints ends = call.RequiredList("ends", 2);
  const Ints axes = call.List("axes", 3).value_or(AxisRange(0, std::ssize(starts)));
  const Ints steps = call.List("steps", 4).value_or(Ints(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return b.Fail("starts, ends, axes and steps must be of one length");
  }
  for (size_t i = 0; i < starts.size() && b.ok(); ++i) {
    x = SliceBetween(b, x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

// One amount per axis of `x`, from those of the listed axes.
Ints Spread(GraphBuilder& b, NodeId x, const Ints& axes, std::span<const int64_t> amounts) {
  Ints all(b.rank(x), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = b.Axis(axes[i], b.rank(x));
    if (b.ok()) all[axis] = amounts[i];
  }
  return all;
}

// What negative amounts remove does not come back as padding on the other side.
NodeId CropThenPad(GraphBuilder& b, NodeId x, Ints before, Ints after, PadMode mode, double fill) {
  if (mode != PadMode::kConstant) {
    const auto take_crops = [](Ints& amounts) {
      Ints crops;
      for (int64_t& amount : amounts) {
        crops.push_back(std::min<int64_t>(amount, 0));
        amount -= crops.back();
      }
      return crops;
    };
    x = Pad(b, x, take_crops(before), take_crops(after));
  }
  return Pad(b, x, before, after, mode, fill);
}

NodeId LowerPad(GraphBuilder& b, Call& call) {
  using enum PadMode;
  const NodeId x = call.Input(0);
  const Ints pads = call.RequiredList("pads", 1);
  const Ints axes = call.List("axes", 3).value_or(AxisRange(0, b.rank(x)));
  if (pads.size() != 2 * axes.size()) {
    return b.Fail(absl::StrCat("pads ", ToString(pads), " must be two numbers per axis"));
  }
  const Ints before = Spread(b, x, axes, pads);
  const Ints after = Spread(b, x, axes, std::span(pads).subspan(axes.size()));
  const auto mode = call.Choice<PadMode>(
      "mode", {{"constant", kConstant}, {"reflect", kReflect}, {"edge", kEdge}, {"wrap", kWrap}});
  const std::optional<NodeId> fill = call.OptionalInput(2);
  if (fill && mode == kConstant) return PadWith(b, x, before, after, *fill);
  return CropThenPad(b, x, before, after, mode, call.Float("value", 0));
}

NodeId LowerCenterCropPad(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Shape shape = call.ConstantInts(1, "the shape");
  const Ints axes = call.Has("axes") ? call.IntList("axes") : AxisRange(0, b.rank(x));
  if (shape.size() != axes.size()) return b.Fail("the shape must have one extent per axis");
  Ints before;
  Ints after;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = shape[i] - b.extent(x, axes[i]);
    before.push_back(growth / 2);
    after.push_back(growth - growth / 2);
  }
  before = Spread(b, x, axes, before);
  return Pad(b, x, before, Spread(b, x, axes, after));
}

// The tensor and the shape broadcast to each other.
NodeId LowerExpand(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Shape shape = call.ConstantInts(1, "the shape");
  if (std::ssize(shape) < b.rank(x)) shape.insert(shape.begin(), b.rank(x) - shape.size(), 1);
  for (int axis = -b.rank(x); axis < 0; ++axis) {
    if (shape.end()[axis] == 1) shape.end()[axis] = b.extent(x, axis);
  }
  return BroadcastTo(b, x, shape);
}

NodeId LowerTile(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Tile(b, x, call.ConstantInts(1, "the repeats"));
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
