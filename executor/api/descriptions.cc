#include "executor/api/descriptions.h"

#include "plan_format/plan/entry_points.h"

namespace kiln {

TensorDescriptions::TensorDescriptions(const EntryPoint& entry) {
  for (const IoDefinition& input : entry.inputs) {
    if (input.view) {
      kiln_tensor& frame = sides_[KILN_INPUT][input.view->frame_input];
      frame.frame_width = input.view->largest_frame.width;
      frame.frame_height = input.view->largest_frame.height;
    } else {
      sides_[KILN_INPUT].push_back(Describe(input, entry.dimensions));
    }
  }
  for (const IoDefinition& output : entry.outputs) {
    sides_[KILN_OUTPUT].push_back(Describe(output, entry.dimensions));
  }
}

const kiln_tensor* TensorDescriptions::Find(int32_t side, size_t index) const {
  const bool exists = (side == KILN_INPUT || side == KILN_OUTPUT) && index < sides_[side].size();
  return exists ? &sides_[side][index] : nullptr;
}

kiln_tensor TensorDescriptions::Describe(const IoDefinition& io,
                                         const std::vector<Dimension>& dimensions) {
  std::vector<const char*>& axes = lists_.emplace_back(io.shape.size(), "");
  for (const auto [axis, dimension] : io.bounded_axes) {
    axes[axis] = names_.emplace_back(dimensions[dimension].name).c_str();
  }
  const TensorMeaning& meaning = meanings_.emplace_back(io.meaning);
  std::vector<const char*>& labels = lists_.emplace_back();
  for (const std::string& label : meaning.labels) labels.push_back(label.c_str());
  const Shape& shape = shapes_.emplace_back(io.shape);
  const Shape& laid_out = shapes_.emplace_back(io.laid_out_shape());
  kiln_tensor tensor = {.name = names_.emplace_back(io.name).c_str(),
                        .dtype = KILN_FLOAT32 + static_cast<int32_t>(io.type),
                        .layout = static_cast<int32_t>(io.layout),
                        .object_type = static_cast<int32_t>(io.object),
                        .rank = shape.size(),
                        .shape = shape.data(),
                        .object_rank = laid_out.size(),
                        .object_shape = laid_out.data(),
                        .bytes = static_cast<size_t>(ElementCount(laid_out) * SizeOf(io.type)),
                        .alias = names_.emplace_back(io.alias).c_str(),
                        .dimensions = axes.data(),
                        .scale = meaning.scale,
                        .zero_point = meaning.zero_point,
                        .mean_count = meaning.mean.size(),
                        .mean = meaning.mean.data(),
                        .deviation = meaning.deviation.data(),
                        .label_count = labels.size(),
                        .labels = labels.data()};
  if (io.object == ObjectType::kGlBuffer || io.object == ObjectType::kVulkanBuffer) {
    tensor.bytes = InWholeWords(tensor.bytes);
  }
  if (StorageTypeOf(io.object) == StorageType::kTexture) {
    tensor.width = TextureWidth(io.shape, io.layout);
    tensor.height = ElementCount(laid_out) / kTexelChannels / tensor.width;
  }
  return tensor;
}

SignatureDescriptions::SignatureDescriptions(const Plan& plan) : entry_points_(SignaturesOf(plan)) {
  for (const EntryPoint& entry : entry_points_) {
    signatures_.push_back({entry.name.c_str(), entry.refusal.c_str()});
  }
}

OperationDescriptions::OperationDescriptions(const EntryPoint& entry) {
  for (const GPUOperation& operation : entry.operations) {
    std::string& nodes = texts_.emplace_back();
    for (const std::string& node : operation.nodes) nodes += node + "\n";
    operations_.push_back({texts_.emplace_back(operation.description).c_str(), nodes.c_str(),
                           operation.flops, operation.bytes});
  }
}

void OperationDescriptions::SetTimes(const std::vector<OperationTime>& times) {
  for (size_t i = 0; i < times.size(); ++i) {
    operations_[i].start_us = absl::ToDoubleMicroseconds(times[i].start);
    operations_[i].duration_us = absl::ToDoubleMicroseconds(times[i].duration);
  }
}

}  // namespace kiln
