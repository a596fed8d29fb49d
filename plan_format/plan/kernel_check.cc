#include "plan_format/plan/kernel_check.h"

#include <set>

#include "plan_format/device/flat_file.h"
#include "plan_format/plan/binaries.h"
#include "plan_format/plan/expected_output_table.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kKernelCheckIdentifier[] = "KKER";
// In a FlatBuffer the identifier follows the root's offset.
constexpr size_t kIdentifierOffset = 4;

bool IsType(uint8_t type) { return type <= static_cast<uint8_t>(DataType::kBool); }

absl::StatusOr<OperationCheck> Unpack(const fb::OperationCheck& table, const Plan& plan) {
  if (table.operation() >= plan.operations.size()) return ForeignCheckError();
  const GPUOperation& operation = plan.operations[table.operation()];
  OperationCheck check = {table.operation()};
  for (const fb::SeededRead* read : *table.reads()) {
    if (read->region() >= operation.reads.size() || !IsType(read->type()) || read->least() < 0 ||
        read->least() > read->most()) {
      return ForeignCheckError();
    }
    check.reads.push_back(
        {read->region(),
         static_cast<DataType>(read->type()),
         {read->seed(), read->least(), read->most(), read->unit(), read->has_signs()}});
  }
  for (const fb::ExpectedWrite* write : *table.writes()) {
    if (write->region() >= operation.writes.size() || !IsType(write->type()))
      return ForeignCheckError();
    KILN_ASSIGN_OR_RETURN(ExpectedOutput expected, kiln::Unpack(*write->expected()));
    check.writes.push_back(
        {write->region(), static_cast<DataType>(write->type()), std::move(expected)});
  }
  return check;
}

}  // namespace

std::string EncodeKernelCheck(const Plan& plan, std::span<const OperationCheck> operations) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::OperationCheck>> packed;
  for (const OperationCheck& check : operations) {
    std::vector<flatbuffers::Offset<fb::SeededRead>> reads;
    for (const auto& [region, type, values] : check.reads) {
      reads.push_back(fb::CreateSeededRead(builder, region, static_cast<uint8_t>(type), values.seed,
                                           values.least, values.most, values.unit,
                                           values.has_signs));
    }
    std::vector<flatbuffers::Offset<fb::ExpectedWrite>> writes;
    for (const auto& [region, type, expected] : check.writes) {
      writes.push_back(fb::CreateExpectedWrite(builder, region, static_cast<uint8_t>(type),
                                               Pack(builder, expected)));
    }
    packed.push_back(fb::CreateOperationCheckDirect(builder, check.operation, &reads, &writes));
  }
  const auto root = fb::CreateKernelCheckDirect(builder, CodeDigest(plan).Hex().c_str(), &packed);
  return FinishFlatFile(builder, root, kKernelCheckIdentifier);
}

bool IsKernelCheck(std::string_view check) {
  return check.size() > kIdentifierOffset &&
         check.substr(kIdentifierOffset).starts_with(kKernelCheckIdentifier);
}

absl::StatusOr<std::vector<OperationCheck>> DecodeKernelCheck(std::string_view check,
                                                              const Plan& plan) {
  const FlatFile<fb::KernelCheck> flat(check, kKernelCheckIdentifier);
  if (flat.root() == nullptr || flat.root()->code()->str() != CodeDigest(plan).Hex())
    return ForeignCheckError();
  std::vector<OperationCheck> operations;
  std::set<uint32_t> kernels;
  for (const fb::OperationCheck* table : *flat.root()->operations()) {
    KILN_ASSIGN_OR_RETURN(operations.emplace_back(), Unpack(*table, plan));
    kernels.insert(plan.operations[table->operation()].kernel);
  }
  if (kernels.size() != plan.kernels.size()) return ForeignCheckError();
  return operations;
}

}  // namespace kiln
