#pragma once

#include <cstdint>
#include <vector>

#include "plan_format/plan/plan.h"

// The ways in which a device can multiply matrices that lie in shared memory.
namespace kiln {

enum class MatrixUnit : uint8_t {
  // Each thread's own multiply-adds.
  kPlain,
  // NVIDIA's, through PTX on OpenCL: 32 threads multiply what they hold, or 128 what they share.
  kWarp,
  kWarpGroup,
  // Vulkan's cooperative matrices.
  kCooperative,
};

// What a product multiplies. Bytes are unsigned on the left and signed on the right, and their sums
// are ints. All other sums are floats.
enum class Factors : uint8_t { kFloats, kHalves, kBytes };

struct MatrixInstruction {
  MatrixUnit unit = MatrixUnit::kPlain;
  Factors factors = Factors::kFloats;
  // The threads that run it together.
  int team = 1;
  // Their part of a block is a multiple of this.
  int rows = 1;
  int columns = 4;
  int depth = 4;
  // What a work group may share on a device that has it.
  int64_t shared_bytes = 0;
};

// The plain one, and then those of the device's matrix shapes that kernels can use.
std::vector<MatrixInstruction> MatrixInstructionsOf(const GpuInfo& gpu);

inline bool IsPtx(MatrixUnit unit) {
  return unit == MatrixUnit::kWarp || unit == MatrixUnit::kWarpGroup;
}

}  // namespace kiln
