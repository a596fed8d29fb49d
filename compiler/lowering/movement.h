#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/graph/iota.h"

// Data movement that the importers share, written in primitives. Axes may be negative. Arguments
// are checked, and errors are left in the builder.
namespace kiln {

// Removes `axes`, whose extents must be 1. No axes means no change.
NodeId Squeeze(GraphBuilder& b, NodeId x, const Ints& axes);
// Removes every axis of extent 1. A bounded axis stays, and a run in which it is 1 fails.
NodeId SqueezeAll(GraphBuilder& b, NodeId x);
// Inserts extents of 1. The axes count in the result.
NodeId Unsqueeze(GraphBuilder& b, NodeId x, const Ints& axes);
// Takes the axis `from` out and puts it back so that it is the axis `to`.
NodeId MoveAxis(GraphBuilder& b, NodeId x, int64_t from, int64_t to);

// `count` elements at start, start + step, ..., which must all lie inside the axis.
NodeId SliceAxis(GraphBuilder& b, NodeId x, int64_t axis, const Size& start, const Size& count,
                 int64_t step = 1);
// From `start` up to `stop`, or down to it, which lie inside the axis or next to it.
NodeId SliceBetween(GraphBuilder& b, NodeId x, int64_t axis, const Size& start, const Size& stop,
                    int64_t step);
// Into parts of those sizes, which fill the axis.
std::vector<NodeId> Split(GraphBuilder& b, NodeId x, int64_t axis, const Sizes& sizes);
// One position of an axis, which the result lacks.
NodeId Take(GraphBuilder& b, NodeId x, int64_t axis, int64_t position);
// Joins tensors of one shape along a new axis.
NodeId Stack(GraphBuilder& b, std::vector<NodeId> parts, int64_t axis);
// Reverses the first `lengths[i]` steps of each row i. A length outside the axis fails the run.
NodeId ReverseSequences(GraphBuilder& b, NodeId x, NodeId lengths, int64_t time_axis,
                        int64_t batch_axis);
NodeId Reverse(GraphBuilder& b, NodeId x, const Ints& axes);

// What two elements of padding in front of "abc" hold.
enum class PadMode : uint8_t {
  kConstant,   // The fill value.
  kReflect,    // cb
  kSymmetric,  // ba
  kEdge,       // aa
  kWrap,       // bc
};
// One amount per axis. A negative amount crops.
NodeId Pad(GraphBuilder& b, NodeId x, const Ints& before, const Ints& after,
           PadMode mode = PadMode::kConstant, double fill = 0);
// `count` elements of one axis, from `before` in front of it, in any mode but kConstant.
NodeId PadAxisFromItself(GraphBuilder& b, NodeId x, int axis, const Size& before, const Size& count,
                         PadMode mode);
// Constant padding with a single value that need not be known when compiling.
NodeId PadWith(GraphBuilder& b, NodeId x, const Ints& before, const Ints& after, NodeId fill);

// As numpy.broadcast_to.
NodeId BroadcastTo(GraphBuilder& b, NodeId x, const Shape& shape);
// One count per axis.
NodeId Tile(GraphBuilder& b, NodeId x, const Ints& repeats);

// Adds `extent` to the negative integers.
NodeId WrapNegative(GraphBuilder& b, NodeId indices, const Size& extent);

// What a gather makes of its indices.
enum class Indices : uint8_t {
  kFromEitherEnd,  // Negative ones count from the end. Any that is still outside fails the run.
  kFromStart,      // Any outside the axis fails the run.
  kClamped,        // For those that a lowering made itself.
};

// Fails the run unless every integer lies from `low` to `high`. `what` names one in the message.
void CheckWithin(GraphBuilder& b, NodeId x, const Size& low, const Size& high,
                 const std::string& what);

// In the gathers, the first `batch_dims` axes are common to the data and the indices.

// The result is data[:axis] + indices[batch_dims:] + data[axis + 1:].
NodeId Gather(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis, Indices kind,
              int64_t batch_dims = 0);
// As numpy.take_along_axis, but the indices' other extents may be smaller than the data's.
NodeId GatherElements(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis, Indices kind);
// The last axis of the indices holds coordinates on the data's axes that follow the batch.
NodeId GatherNd(GraphBuilder& b, NodeId data, NodeId indices, Indices kind, int64_t batch_dims = 0);

// `x`, but with the element of `update` at position `sources` of `axis` wherever that has one. The
// ints `sources` broadcast to `x`, from which `update` differs only along the axis.
NodeId Overwrite(GraphBuilder& b, NodeId x, NodeId update, int64_t axis, NodeId sources);

// How the deep tensor's channels are ordered.
enum class DepthOrder : uint8_t {
  kBlockMajor,    // [block row, block column, channel]: TensorFlow's, and ONNX's "DCR".
  kChannelMajor,  // [channel, block row, block column]: ONNX's "CRD".
};
// On [batch, height, width, channels].
NodeId DepthToSpace(GraphBuilder& b, NodeId x, int64_t block,
                    DepthOrder order = DepthOrder::kBlockMajor);
NodeId SpaceToDepth(GraphBuilder& b, NodeId x, int64_t block);

}  // namespace kiln
