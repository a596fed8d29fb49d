#include "executor/loaded_model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status CheckIndex(const char* noun, int index, size_t count) {
  if (index >= 0 && index < count) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there is no ", noun, " ", index, ": the model has ", count));
}

std::string Label(const char* noun, int index, const IoDefinition& io) {
  return absl::StrCat(noun, " ", index, " (\"", io.name, "\")");
}

absl::Status CheckMatches(const IoDefinition& input, const Tensor& tensor) {
  if (tensor.type != input.type || tensor.shape != input.shape) {
    return absl::InvalidArgumentError(absl::StrCat("expected ", Name(input.type), " ",
                                                   ToString(input.shape), ", but got ",
                                                   Name(tensor.type), " ", ToString(tensor.shape)));
  }
  const uint64_t size = ElementCount(input.shape) * SizeOf(input.type);
  if (tensor.bytes.size() == size) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", size, " bytes, but the tensor has ", tensor.bytes.size()));
}

OperationTime MedianTime(const std::vector<std::vector<OperationTime>>& traces, size_t operation) {
  std::vector<absl::Duration> starts;
  std::vector<absl::Duration> durations;
  for (const std::vector<OperationTime>& trace : traces) {
    starts.push_back(trace[operation].start);
    durations.push_back(trace[operation].duration);
  }
  return {Median(std::move(starts)), Median(std::move(durations))};
}

class LoadedModel final : public Model {
 public:
  LoadedModel(const Plan& plan, std::unique_ptr<Executable> executable)
      : executable_(std::move(executable)),
        buffers_(plan.buffers),
        inputs_(plan.inputs),
        outputs_(plan.outputs),
        states_(plan.states),
        operation_count_(plan.operations.size()) {}

  absl::Status Initialize(const std::vector<Constant>& constants) {
    std::vector<std::vector<Constant>> contents(buffers_.size());
    for (const Constant& constant : constants) contents[constant.region.buffer].push_back(constant);
    for (uint32_t i = 0; i < buffers_.size(); ++i) {
      KILN_RETURN_IF_ERROR(contents[i].empty() ? Fill(WholeBuffer(i), 0)
                                               : WriteConstants(WholeBuffer(i), contents[i]));
    }
    return absl::OkStatus();
  }

  const std::vector<IoDefinition>& inputs() const override { return inputs_; }
  const std::vector<IoDefinition>& outputs() const override { return outputs_; }

  absl::Status SetInput(int index, const Tensor& tensor) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs_.size()));
    const absl::Status status = Upload(inputs_[index], tensor);
    return status.ok() ? status : Annotate(status, Label("input", index, inputs_[index]));
  }

  absl::Status Run() override { return executable_->Run(); }

  absl::StatusOr<Tensor> GetOutput(int index) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs_.size()));
    absl::StatusOr<Tensor> tensor = Download(outputs_[index]);
    if (!tensor.ok()) return Annotate(tensor.status(), Label("output", index, outputs_[index]));
    return tensor;
  }

  absl::Status ResetState() override {
    for (const Region& state : states_) KILN_RETURN_IF_ERROR(Fill(state, 0));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<OperationTime>> Profile(int runs) override {
    if (runs < 1) return absl::InvalidArgumentError("profiling needs at least one run");
    // The first run warms the caches, and some drivers compile during it.
    KILN_RETURN_IF_ERROR(executable_->Trace().status());
    std::vector<std::vector<OperationTime>> traces;
    while (traces.size() < runs) {
      KILN_ASSIGN_OR_RETURN(traces.emplace_back(), executable_->Trace());
    }
    std::vector<OperationTime> medians(operation_count_);
    for (size_t i = 0; i < medians.size(); ++i) medians[i] = MedianTime(traces, i);
    return medians;
  }

  absl::Status Poison() override {
    constexpr uint8_t kNanByte = 0xff;
    for (uint32_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].role == BufferRole::kArena || buffers_[i].role == BufferRole::kOutputs) {
        KILN_RETURN_IF_ERROR(Fill(WholeBuffer(i), kNanByte));
      }
    }
    return ResetState();
  }

  absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) override {
    KILN_RETURN_IF_ERROR(CheckIndex("operation", index, operation_count_));
    if (repeats < 1) return absl::InvalidArgumentError("timing needs at least one repeat");
    return executable_->Time(index, repeats);
  }

 private:
  // Each call to the driver waits for the device, and most constants are small. So they travel in
  // large pieces, with zeros between them.
  absl::Status WriteConstants(const Region& buffer, const std::vector<Constant>& constants) {
    constexpr uint64_t kLargestPiece = 1 << 20;
    std::string piece;
    for (uint64_t start = 0; start < buffer.size; start += piece.size()) {
      piece.assign(std::min(kLargestPiece, buffer.size - start), '\0');
      for (const auto& [region, data] : constants) {
        const uint64_t first = std::max(start, region.offset);
        const uint64_t end = std::min(start + piece.size(), region.offset + region.size);
        if (first < end) data.copy(&piece[first - start], end - first, first - region.offset);
      }
      KILN_RETURN_IF_ERROR(Write({buffer.buffer, start, piece.size()}, piece.data()));
    }
    return absl::OkStatus();
  }

  Region WholeBuffer(uint32_t index) const { return {index, 0, buffers_[index].size}; }

  absl::Status Fill(const Region& region, uint8_t byte) {
    return region.size == 0 ? absl::OkStatus() : executable_->Fill(region, byte);
  }

  absl::Status Write(const Region& region, const void* bytes) {
    return region.size == 0 ? absl::OkStatus() : executable_->Write(region, bytes);
  }

  absl::Status Upload(const IoDefinition& input, const Tensor& tensor) {
    KILN_RETURN_IF_ERROR(CheckMatches(input, tensor));
    if (input.type == input.storage) return Write(input.region, tensor.bytes.data());
    KILN_ASSIGN_OR_RETURN(const Tensor stored, Convert(tensor, input.storage));
    return Write(input.region, stored.bytes.data());
  }

  absl::StatusOr<Tensor> Download(const IoDefinition& output) {
    Tensor stored = Tensor::Zeros(output.storage, output.shape);
    if (output.region.size > 0) {
      KILN_RETURN_IF_ERROR(executable_->Read(output.region, stored.bytes.data()));
    }
    if (output.type == output.storage) return stored;
    return Convert(stored, output.type);
  }

  std::unique_ptr<Executable> executable_;
  std::vector<Buffer> buffers_;
  std::vector<IoDefinition> inputs_;
  std::vector<IoDefinition> outputs_;
  std::vector<Region> states_;
  size_t operation_count_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> MakeModel(const Plan& plan,
                                                 std::unique_ptr<Executable> executable) {
  auto model = std::make_unique<LoadedModel>(plan, std::move(executable));
  KILN_RETURN_IF_ERROR(model->Initialize(plan.constants));
  return model;
}

absl::StatusOr<std::vector<Tensor>> Model::Infer(std::span<const Tensor> tensors) {
  if (tensors.size() != inputs().size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model takes ", inputs().size(), " input(s), but got ", tensors.size()));
  }
  for (int i = 0; i < tensors.size(); ++i) KILN_RETURN_IF_ERROR(SetInput(i, tensors[i]));
  KILN_RETURN_IF_ERROR(Run());
  std::vector<Tensor> results(outputs().size());
  for (int i = 0; i < results.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(results[i], GetOutput(i));
  }
  return results;
}

}  // namespace kiln
