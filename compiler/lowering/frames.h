#pragma once

#include "compiler/graph/builder.h"
#include "plan_format/plan/frame_view.h"

namespace kiln {

// The picture [1, height, width, channels] that a view shows of a frame, sampled bilinearly. It has
// 1 or 3 channels, from 0 to 255. Both `frame`, which has a FrameShape, and `view` hold floats.
NodeId SampleFrame(GraphBuilder& b, NodeId frame, NodeId view, PictureSize picture,
                   int64_t channels);

}  // namespace kiln
