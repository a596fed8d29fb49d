#include "compiler/graph/live_tensors.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

// What both shapes hold stays where it is.
Tensor Resized(const Tensor& tensor, const Shape& shape) {
  Tensor result = Tensor::Zeros(tensor.type, shape);
  std::ranges::fill(result.bytes, tensor.type == DataType::kBool ? 1 : 0x7f);
  Shape common = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    common[axis] = std::min(shape[axis], tensor.shape[axis]);
  }
  if (ElementCount(common) == 0) return result;
  const int size = SizeOf(tensor.type);
  ForEachRow<2>(common, {BroadcastStrides(tensor.shape), BroadcastStrides(shape)},
                [&](const Row<2>& row) {
                  for (int64_t i = 0; i < row.count; ++i) {
                    std::memcpy(&result.bytes[row.Index(1, i) * size],
                                &tensor.bytes[row.Index(0, i) * size], size);
                  }
                });
  return result;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> PadInputs(const Graph& graph, std::span<const Tensor> inputs) {
  const GraphDimensions& dimensions = graph.dimensions();
  if (inputs.size() != graph.inputs().size() - dimensions.CountPorts(/*of_inputs=*/true)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph does not take ", inputs.size(), " inputs"));
  }
  std::vector<Tensor> padded(inputs.begin(), inputs.end());
  padded.resize(graph.inputs().size(), Tensor::Zeros(DataType::kInt32, {}));
  for (const auto& [port, axes] : dimensions.inputs) {
    Shape shape = inputs[port].shape;
    for (const auto [axis, index] : axes) {
      const GraphDimensions::Entry& dimension = dimensions.list[index];
      int32_t& length = padded[dimension.port].As<int32_t>()[0];
      const int64_t given = axis < shape.size() ? std::exchange(shape[axis], dimension.bound) : 0;
      if (given < 1 || given > dimension.bound || (length != 0 && length != given)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "input '", graph.inputs()[port].name, "' cannot be ", ToString(inputs[port].shape)));
      }
      length = static_cast<int32_t>(given);
    }
    padded[port] = Resized(inputs[port], shape);
  }
  return padded;
}

void CropOutputs(const Graph& graph, std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  const GraphDimensions& dimensions = graph.dimensions();
  for (const auto& [port, axes] : dimensions.outputs) {
    Shape shape = outputs[port].shape;
    for (const auto [axis, index] : axes) {
      const GraphDimensions::Entry& dimension = dimensions.list[index];
      const Tensor& length = dimension.is_input ? inputs[dimension.port] : outputs[dimension.port];
      shape[axis] = length.As<int32_t>()[0];
    }
    outputs[port] = Resized(outputs[port], shape);
  }
  outputs.resize(outputs.size() - dimensions.CountPorts(/*of_inputs=*/false));
}

}  // namespace kiln
