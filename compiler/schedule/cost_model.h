#pragma once

#include "compiler/kernels/geometry.h"
#include "compiler/schedule/workload.h"
#include "compiler/target/gpu_traits.h"

// Predicts a kernel's time from two things: how long its groups keep a compute unit busy, and how
// long one group waits on itself. Groups that are resident together hide each other's waits.
namespace kiln {

// What one work group does.
struct Effort {
  // Over all its warps.
  double instructions = 0;
  double cache_accesses = 0;
  double bytes = 0;
  // Over all its threads. The last are to shared memory, or go with storing a result.
  double input_loads = 0;
  double weight_loads = 0;
  double memory_accesses = 0;
  // One after another, in its slowest thread.
  double serial_instructions = 0;
  double round_trips = 0;
  double barriers = 0;
  double loop_iterations = 0;

  Effort& operator+=(const Effort& other);
};

// For an attention that goes by query.
Effort QueryEffort(const Workload& work, Tile tile, int threads, const GpuTraits& traits);
// For any other fusion that is a kernel of its own.
Effort GroupEffort(const Workload& work, const Geometry& geometry, Tile tile,
                   const Distribution& distribution, const GpuTraits& traits);
// For a stage of a chain: all of the distribution's groups, in turn, with its inputs in shared
// memory.
Effort StageEffort(const Workload& work, const Geometry& geometry, Tile tile,
                   const Distribution& distribution, const GpuTraits& traits);

double BusyCycles(const Effort& effort, const GpuTraits& traits);
double WaitCycles(const Effort& effort, const GpuTraits& traits);

struct LaunchSize {
  int64_t groups = 1;
  int threads = 1;
  int64_t shared_vectors = 0;
};

// How many groups a compute unit runs at once.
int64_t Crowding(const LaunchSize& size, const GpuTraits& traits);
// Without the launch itself.
double EstimateMicroseconds(const Effort& effort, const LaunchSize& size, const GpuTraits& traits);

}  // namespace kiln
