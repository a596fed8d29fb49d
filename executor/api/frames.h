#pragma once

#include "executor/runtime/frame_feeder.h"
#include "kiln/executor.h"

// The C API's frames.
namespace kiln {

absl::StatusOr<Frame> ReadFrame(const kiln_frame* given);

}  // namespace kiln
