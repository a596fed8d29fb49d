#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/expected_output.h"
#include "plan_format/plan/plan.h"
#include "plan_format/plan/seeded_values.h"

// What each kernel of one plan writes for seeded operands, so that a device can prove a plan whose
// model is too large to compute whole on a CPU. An operand is its region, or all of the texture
// that holds it.
namespace kiln {

struct SeededRead {
  // An index into the operation's reads. Constants are read as they are.
  uint32_t region = 0;
  // Of the elements on the device.
  DataType type = DataType::kFloat32;
  SeededValues values;
};

struct ExpectedWrite {
  // An index into the operation's writes.
  uint32_t region = 0;
  DataType type = DataType::kFloat32;
  ExpectedOutput expected;
};

struct OperationCheck {
  uint32_t operation = 0;
  std::vector<SeededRead> reads;
  std::vector<ExpectedWrite> writes;
};

std::string EncodeKernelCheck(const Plan& plan, std::span<const OperationCheck> operations);

// By its identifier. Otherwise it may be a self-check.
bool IsKernelCheck(std::string_view check);

// `plan` is joined: see JoinEntryPoints. InvalidArgument if the check is damaged, belongs to
// another plan or leaves out a kernel.
absl::StatusOr<std::vector<OperationCheck>> DecodeKernelCheck(std::string_view check,
                                                              const Plan& plan);

}  // namespace kiln
