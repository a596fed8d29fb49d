#include "executor/kernel_check.h"

#include <algorithm>
#include <array>
#include <vector>

#include "plan_format/plan/kernel_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

IoDefinition PortAt(const Plan& plan, Region region, DataType type) {
  const Buffer& buffer = plan.buffers[region.buffer];
  if (buffer.type == StorageType::kTexture) region.size = buffer.size;
  return {.name = "operand",
          .type = type,
          .shape = {static_cast<int64_t>(region.size / SizeOf(type))},
          .storage = type,
          .region = region};
}

// The same kernels, weights and memory, with the checks' reads and writes as its inputs and
// outputs.
Plan WithOperandsAsPorts(Plan plan, std::span<const OperationCheck> checks) {
  plan.inputs.clear();
  plan.outputs.clear();
  plan.checks = {};
  // A check seeds the lengths like any other operand.
  plan.dimensions.clear();
  for (GPUOperation& operation : plan.operations) operation.bounded_grid.clear();
  for (const OperationCheck& check : checks) {
    const GPUOperation& operation = plan.operations[check.operation];
    for (const SeededRead& read : check.reads)
      plan.inputs.push_back(PortAt(plan, operation.reads[read.region], read.type));
    for (const ExpectedWrite& write : check.writes)
      plan.outputs.push_back(PortAt(plan, operation.writes[write.region], write.type));
  }
  return plan;
}

absl::StatusOr<Tensor> Fill(const IoDefinition& port, const SeededValues& values) {
  Tensor tensor = Tensor::Zeros(port.type, port.shape);
  const auto count = static_cast<size_t>(ElementCount(port.shape));
  std::array<double, 1024> block{};
  for (size_t first = 0; first < count; first += block.size()) {
    const size_t size = std::min(block.size(), count - first);
    for (size_t i = 0; i < size; ++i) block[i] = values.At(first + i);
    const absl::Status converted = Convert(DataType::kFloat64, block.data(), port.type,
                                           &tensor.bytes[first * SizeOf(port.type)], size);
    if (!converted.ok()) return ForeignCheckError();
  }
  return tensor;
}

std::string Label(const GPUOperation& operation) {
  return absl::StrCat("the kernel ", operation.description,
                      operation.nodes.empty() ? "" : " of " + operation.nodes.front());
}

}  // namespace

absl::Status RunKernelCheck(Device& device, const Plan& plan,
                            std::span<const ProgramBinary> binaries, std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const std::vector<OperationCheck> checks, DecodeKernelCheck(check, plan));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model,
                        device.LoadWith(WithOperandsAsPorts(plan, checks), {binaries}));
  int input = 0;
  int output = 0;
  for (const auto& [index, reads, writes] : checks) {
    KILN_RETURN_IF_ERROR(model->Poison());
    for (const SeededRead& read : reads) {
      KILN_ASSIGN_OR_RETURN(const Tensor operand, Fill(model->inputs()[input], read.values));
      KILN_RETURN_IF_ERROR(model->SetInput(input++, operand));
    }
    KILN_RETURN_IF_ERROR(model->RunOperation(static_cast<int>(index)));
    for (const ExpectedWrite& write : writes) {
      KILN_ASSIGN_OR_RETURN(const Tensor result, model->GetOutput(output++));
      KILN_RETURN_IF_ERROR(Annotate(Judge(write.expected, result, plan.precision),
                                    Label(plan.operations[index]) + " fails the self-check"));
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
