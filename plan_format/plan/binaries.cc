#include "plan_format/plan/binaries.h"

#include <algorithm>

#include "plan_format/device/flat_file.h"
#include "plan_format/plan/companions_generated.h"

namespace kiln {
namespace {

constexpr char kBinariesIdentifier[] = "KBIN";

}  // namespace

Digest CodeDigest(const Plan& plan) {
  Digest digest;
  for (const Kernel& kernel : plan.kernels) {
    digest = Digest::OfFields({digest.Hex(), kernel.name, kernel.source, kernel.options});
    if (!kernel.binary.empty()) digest = Digest::OfFields({digest.Hex(), kernel.binary});
  }
  return digest;
}

std::string EncodeBinaries(const std::vector<ProgramBinary>& programs, const Plan& plan,
                           const GpuInfo& device) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::ProgramBinary>> packed;
  for (const ProgramBinary& program : programs) {
    const std::vector<uint8_t> bytes(program.bytes.begin(), program.bytes.end());
    packed.push_back(fb::CreateProgramBinaryDirect(builder, &program.kernels, &bytes));
  }
  const auto root = fb::CreateBinariesDirect(builder, CodeDigest(plan).Hex().c_str(),
                                             DriverDigest(device).Hex().c_str(), &packed);
  return FinishFlatFile(builder, root, kBinariesIdentifier);
}

absl::StatusOr<std::vector<ProgramBinary>> DecodeBinaries(std::string_view file, const Plan& plan,
                                                          const GpuInfo& device) {
  const FlatFile<fb::Binaries> flat(file, kBinariesIdentifier);
  const fb::Binaries* table = flat.root();
  if (table == nullptr) return absl::InvalidArgumentError("the binaries are damaged");
  if (table->code()->str() != CodeDigest(plan).Hex() ||
      table->driver()->str() != DriverDigest(device).Hex()) {
    return absl::InvalidArgumentError("the binaries are for other kernels or another driver");
  }
  std::vector<ProgramBinary> programs;
  std::vector<uint32_t> kernels;
  for (const fb::ProgramBinary* program : *table->programs()) {
    programs.push_back({{program->kernels()->begin(), program->kernels()->end()},
                        {program->bytes()->begin(), program->bytes()->end()}});
    kernels.insert(kernels.end(), program->kernels()->begin(), program->kernels()->end());
  }
  std::ranges::sort(kernels);
  bool has_each_once = kernels.size() == plan.kernels.size();
  for (size_t i = 0; i < kernels.size(); ++i) has_each_once &= kernels[i] == i;
  const auto is_empty = [](const ProgramBinary& program) { return program.kernels.empty(); };
  if (has_each_once && std::ranges::none_of(programs, is_empty)) return programs;
  return absl::InvalidArgumentError("the binaries do not hold each kernel once");
}

}  // namespace kiln
