#include "compiler/target/matrix_units.h"

#include <algorithm>
#include <array>
#include <optional>

namespace kiln {
namespace {

struct PtxShape {
  uint32_t rows, depth;
  const char* operands;
  MatrixInstruction instruction;
};

// NVIDIA's OpenCL states 48 KiB for every GPU, yet builds kernels with all that a unit has.
constexpr int64_t kSharedBytesOfWarpGroups = int64_t{227} << 10;

// Kernels load the columns of two instructions at once. Floats take two depths at once.
constexpr std::array kPtxShapes = std::to_array<PtxShape>({
    {16, 8, "tensorfloat32", {MatrixUnit::kWarp, Factors::kFloats, 32, 16, 16, 16}},
    {16, 16, "float16", {MatrixUnit::kWarp, Factors::kHalves, 32, 16, 16, 16}},
    {16, 32, "int8", {MatrixUnit::kWarp, Factors::kBytes, 32, 16, 16, 32}},
    {64, 16, "float16", {MatrixUnit::kWarpGroup, Factors::kHalves, 128, 64, 16, 16}},
    {64, 32, "int8", {MatrixUnit::kWarpGroup, Factors::kBytes, 128, 64, 16, 32}},
});

// The largest whose rows are whole vectors of halves.
std::optional<MatrixInstruction> FindCooperativeShape(const GpuInfo& gpu) {
  std::optional<MatrixInstruction> found;
  if (gpu.features.subgroup_size == 0 || !gpu.has_half_arithmetic) return found;
  const auto is_usable = [](uint32_t extent) { return extent == 8 || extent == 16; };
  for (const auto& [rows, columns, depth, operands, sums] : gpu.features.matrix_shapes) {
    if (operands != "float16" || sums != "float32" ||
        !std::ranges::all_of(std::array{rows, columns, depth}, is_usable) ||
        (found && rows * columns * depth <= found->rows * found->columns * found->depth)) {
      continue;
    }
    found = {MatrixUnit::kCooperative,
             Factors::kHalves,
             static_cast<int>(gpu.features.subgroup_size),
             static_cast<int>(rows),
             static_cast<int>(columns),
             static_cast<int>(depth)};
  }
  return found;
}

}  // namespace

std::vector<MatrixInstruction> MatrixInstructionsOf(const GpuInfo& gpu) {
  std::vector<MatrixInstruction> instructions(1);
  if (gpu.backend == Backend::kVulkan) {
    if (const auto cooperative = FindCooperativeShape(gpu)) instructions.push_back(*cooperative);
  }
  for (const PtxShape& known : kPtxShapes) {
    const auto is_it = [&](const MatrixShape& shape) {
      return shape.rows == known.rows && shape.depth == known.depth &&
             shape.operands == known.operands;
    };
    if (gpu.backend == Backend::kOpenCl && std::ranges::any_of(gpu.features.matrix_shapes, is_it))
      instructions.push_back(known.instruction);
  }
  const int64_t shared_bytes = instructions.back().unit == MatrixUnit::kWarpGroup
                                   ? kSharedBytesOfWarpGroups
                                   : gpu.limits.shared_bytes;
  for (MatrixInstruction& instruction : instructions) instruction.shared_bytes = shared_bytes;
  return instructions;
}

}  // namespace kiln
