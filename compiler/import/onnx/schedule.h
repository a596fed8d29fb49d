#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/onnx/onnx.pb.h"

namespace kiln::onnx {

using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

// The indices of the nodes that the tensors `results` need, each after those that it reads. The
// file's order is kept where it allows that. Names that no node writes are passed over.
absl::StatusOr<std::vector<int>> Schedule(const Nodes& nodes,
                                          const std::vector<std::string>& results);

}  // namespace kiln::onnx
