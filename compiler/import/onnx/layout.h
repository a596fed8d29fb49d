#pragma once

#include <cstdint>

#include "compiler/import/onnx/call.h"
#include "compiler/lowering/image.h"

// Axes and windows as ONNX states them.
namespace kiln::onnx {

// Between ONNX's [batch, channels, spatial...] and the graph's [batch, spatial..., channels].
NodeId ToChannelsLast(GraphBuilder& b, NodeId x);
NodeId ToChannelsFirst(GraphBuilder& b, NodeId x);

// An input with 1 to 3 spatial axes, channels last.
NodeId ImageInput(GraphBuilder& b, Call& call, int input);
// The extents between the first axis and the last.
Shape SpatialShape(const GraphBuilder& b, NodeId image);

// Appends extents of 1, so that the first axis of `x` broadcasts along `axis` of `target`.
NodeId AlignWithAxis(GraphBuilder& b, NodeId x, NodeId target, int64_t axis);

// The matrix whose rows are indexed by the axes before `axis`, which may equal the rank.
NodeId Flatten(GraphBuilder& b, NodeId x, int64_t axis);

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };
AutoPad ReadAutoPad(Call& call);
// Unset unless auto_pad asks for that.
std::optional<OddPadding> ReadSamePadding(Call& call);

// The attributes kernel_shape, strides, dilations and pads. `size` stands in for an absent
// kernel_shape. Unless there is an error, each list has one number in range per spatial axis.
Window ReadExplicitWindow(GraphBuilder& b, Call& call, NodeId image, Ints size = {});
// As above, with auto_pad applied.
Window ReadWindow(GraphBuilder& b, Call& call, NodeId image, Ints size = {});

}  // namespace kiln::onnx
