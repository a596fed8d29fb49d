#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "plan_format/plan/plan.h"

namespace kiln {

// The faults of drivers' compilers that kernels must work around. Each workaround has its reason
// beside it in codegen/.
struct DriverFaults {
  // PoCL 3.1 mishandles barriers.
  bool pocl_barriers = false;
  // NVIDIA's shader compiler 580 mishandles sums of shifted numbers, and `mix` before half
  // arithmetic.
  bool nvidia_glsl = false;
  // Arm's OpenGL ES compiler of Android 8 refuses a block that is `readonly`.
  bool mali_read_only_blocks = false;
};

// A target without a vendor may meet any driver, and so has them all.
DriverFaults FaultsOf(const GpuInfo& gpu);

// What Kiln believes about a family of GPUs beyond what its driver reports. A wrong figure costs
// speed and never correctness.
struct GpuTraits {
  // Used where the driver does not say.
  int units = 4;
  double gigahertz = 0.7;
  // The rest is per compute unit.
  int multiply_adds_per_cycle = 64;
  // Of halves on its matrix units, if it has any.
  int matrix_multiply_adds_per_cycle = 512;
  int warp = 32;
  int resident_threads = 1024;
  int resident_shared_bytes = 32768;
  // Whether shared memory is so much faster than a cache that products gain by passing through it.
  bool has_fast_shared_memory = false;
  // The largest work group that any kernel can be expected to get.
  int group_size = 128;
  double bytes_per_cycle = 8;
  // Cycles from a load to its value, when the nearest cache misses.
  double round_trip_cycles = 300;
  double barrier_cycles = 100;
  // Where threads cannot share an access: the cycles of each thread's load from a texture, and of
  // its store or its access to shared memory. The two run beside each other, and beside arithmetic.
  double load_cycles = 0;
  double memory_cycles = 0;
  // The vectors of floats that a thread holds without spilling.
  int vector_registers = 64;
  // How many loads are worth unrolling a loop for. They are in flight together, but take registers
  // and time to compile.
  int loads_in_flight = 24;
  // What one more launch adds to a run.
  double launch_us = 20;
  FlushPolicy flush;
  // Where intermediates and weights go until a tuner finds better.
  StorageType storage = StorageType::kBuffer;

  // For the vendor's shader compiler, if it spares registers at the cost of speed: see
  // KernelBuilder::ClaimRegisters.
  int vectors_to_claim = 0;

  // Capabilities of the vendor's own OpenCL compiler.
  // Its option that sets the registers of a thread, and how many a group's threads have together.
  const char* register_option = nullptr;
  int registers = 0;
  // That of compute capability 8. Without it, kernels emulate the matrix instructions that the
  // device lists.
  bool takes_ptx = false;
  // These two are set also where the driver itself reports them.
  bool has_half_arithmetic = false;
  int subgroup_size = 0;
};

// The most steps of a loop that are worth unrolling, if each has so many loads.
inline int64_t UnrolledSteps(const GpuTraits& traits, int64_t loads_per_step) {
  return std::max<int64_t>(traits.loads_in_flight / loads_per_step, 1);
}

// With `units` and `group_size` fitted to the device. The latter is a power of two.
GpuTraits TraitsOf(const GpuInfo& gpu);

// For each thread of a kernel that has no large tiles.
inline constexpr int kEnoughRegisters = 128;
inline constexpr int kMostRegisters = 255;
// For one that needs about so many. Kernels share a program only if they have the same number.
inline int GrantedRegisters(int needed) {
  constexpr int kForThreeGroups = 168;
  if (needed <= kEnoughRegisters) return kEnoughRegisters;
  return needed <= kForThreeGroups ? kForThreeGroups : kMostRegisters;
}

// The build option for a kernel with so many threads in a group, each of which wants so many
// registers; empty if the driver has none.
std::string RegisterOption(const GpuTraits& traits, int threads, int registers);

}  // namespace kiln
