#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "plan_format/plan/inference_options.h"

namespace kiln {

// What is left of an IoFormat once the graph does its arithmetic.
struct PortForm {
  ObjectType object = ObjectType::kCpuMemory;
  // As the caller sees it. The port of a kUint8 input may be a float, which its bytes load as.
  DataType type = DataType::kFloat32;
  Layout layout = Layout::kBhwc;
  // Without what the format has made untrue.
  TensorMeaning meaning;
  std::optional<FrameView> view;
};

// One for each port.
struct PortForms {
  std::vector<PortForm> inputs, outputs;
};

// Puts the transposes, scales, offsets and casts of the options' formats around the graph, where
// they fuse like any other node. An input that takes frames gets a second one, for its view.
// Refuses a format that its tensor or the device cannot take.
absl::StatusOr<PortForms> ApplyIoFormats(const InferenceOptions& options, Backend backend,
                                         Graph& graph);

}  // namespace kiln
