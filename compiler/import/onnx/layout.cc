#include "compiler/import/onnx/layout.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

// An attribute of `count` numbers from `least` up. If it is absent they are `fallback`.
Ints WindowList(GraphBuilder& b, Call& call, const std::string& name, size_t count, int64_t least,
                Ints fallback) {
  Ints list = call.IntList(name);
  if (list.empty()) list = std::move(fallback);
  const auto in_range = [&](int64_t number) { return number >= least && number <= kMaxElements; };
  if (list.size() == count && std::ranges::all_of(list, in_range)) return list;
  b.Fail(absl::StrCat(name, " ", ToString(list), " must be ", count, " numbers from ", least,
                      " to ", kMaxElements));
  return Ints(count, least);
}

}  // namespace

NodeId ToChannelsLast(GraphBuilder& b, NodeId x) { return MoveAxis(b, x, 1, -1); }

NodeId ToChannelsFirst(GraphBuilder& b, NodeId x) { return MoveAxis(b, x, -1, 1); }

NodeId ImageInput(GraphBuilder& b, Call& call, int input) {
  return ToChannelsLast(b, call.InputOfRank(input, 3, 5));
}

Shape SpatialShape(const GraphBuilder& b, NodeId image) {
  const Shape shape = b.shape(image);
  return shape.size() < 2 ? Shape{} : Shape(shape.begin() + 1, shape.end() - 1);
}

NodeId AlignWithAxis(GraphBuilder& b, NodeId x, NodeId target, int64_t axis) {
  Shape shape = b.shape(x);
  const int rank = b.rank(target) - b.Axis(axis, b.rank(target));
  shape.resize(std::max(rank, b.rank(x)), 1);
  return b.Reshape(x, shape);
}

NodeId Flatten(GraphBuilder& b, NodeId x, int64_t axis) {
  const Sizes sizes = b.sizes(x);
  const size_t split = axis == b.rank(x) ? axis : b.Axis(axis, b.rank(x));
  const Size rows = ProductOf(b, std::span(sizes).first(split));
  return ReshapeToSizes(b, x, {rows, ProductOf(b, std::span(sizes).subspan(split))});
}

AutoPad ReadAutoPad(Call& call) {
  using enum AutoPad;
  return call.Choice<AutoPad>("auto_pad", {{"NOTSET", kExplicit},
                                           {"", kExplicit},
                                           {"VALID", kValid},
                                           {"SAME_UPPER", kSameUpper},
                                           {"SAME_LOWER", kSameLower}});
}

Window ReadExplicitWindow(GraphBuilder& b, Call& call, NodeId image, Ints size) {
  const size_t axes = SpatialShape(b, image).size();
  Window window;
  window.size = WindowList(b, call, "kernel_shape", axes, 1, std::move(size));
  window.stride = WindowList(b, call, "strides", axes, 1, Ints(axes, 1));
  window.dilation = WindowList(b, call, "dilations", axes, 1, Ints(axes, 1));
  const Ints pads = WindowList(b, call, "pads", 2 * axes, 0, Ints(2 * axes, 0));
  const auto middle = pads.begin() + std::ssize(window.size);
  window.pad_before.assign(pads.begin(), middle);
  window.pad_after.assign(middle, pads.end());
  if (ReadAutoPad(call) == AutoPad::kValid) window.pad_before = window.pad_after = Ints(axes, 0);
  return window;
}

Window ReadWindow(GraphBuilder& b, Call& call, NodeId image, Ints size) {
  Window window = ReadExplicitWindow(b, call, image, std::move(size));
  const std::optional<OddPadding> odd = ReadSamePadding(call);
  return odd ? WithSamePadding(b, image, window, *odd) : window;
}

std::optional<OddPadding> ReadSamePadding(Call& call) {
  const AutoPad mode = ReadAutoPad(call);
  if (mode != AutoPad::kSameUpper && mode != AutoPad::kSameLower) return std::nullopt;
  return mode == AutoPad::kSameUpper ? OddPadding::kAfter : OddPadding::kBefore;
}

}  // namespace kiln::onnx
