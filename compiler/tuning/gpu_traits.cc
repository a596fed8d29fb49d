#include "compiler/tuning/gpu_traits.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace kiln {
namespace {

constexpr GpuTraits Nvidia(int units) {
  return {.units = units,
          .gigahertz = 1.75,
          .multiply_adds_per_cycle = 128,
          .resident_threads = 1024,
          .resident_shared_bytes = 160 * 1024,
          .group_size = 1024,
          .bytes_per_cycle = 40,
          .round_trip_cycles = 350,
          .barrier_cycles = 60,
          .launch_us = 5};
}

constexpr GpuTraits Adreno(uint32_t flush_every) {
  return {.units = 2,
          .multiply_adds_per_cycle = 256,
          .warp = 64,
          .resident_threads = 2048,
          .group_size = 256,
          .bytes_per_cycle = 16,
          .flush_every = flush_every};
}

constexpr GpuTraits kCpu = {.gigahertz = 2.5,
                            .multiply_adds_per_cycle = 8,
                            .warp = 8,
                            .resident_threads = 256,
                            .group_size = 256,
                            .round_trip_cycles = 20,
                            .barrier_cycles = 400};

struct KnownFamily {
  // Found in the vendor and name, in lower case.
  const char* mark;
  GpuTraits traits;
};

// The first match counts. Only the figures for H100 and H200 were fitted to measurements; the
// others are estimates from public specifications.
constexpr std::array kFamilies = std::to_array<KnownFamily>({
    {"nvidia h100", Nvidia(132)},
    {"nvidia h200", Nvidia(132)},
    {"tegra", Nvidia(8)},
    {"nvidia", Nvidia(40)},
    {"adreno(tm) 7", Adreno(0)},
    {"adreno (tm) 7", Adreno(0)},
    {"adreno", Adreno(16)},
    {"mali", {.warp = 16, .barrier_cycles = 400, .flush_every = 24}},
    {"powervr", {.units = 1, .flush_every = 16}},
    {"intel",
     {.units = 24,
      .gigahertz = 1.1,
      .multiply_adds_per_cycle = 8,
      .warp = 16,
      .resident_threads = 128,
      .resident_shared_bytes = 8192,
      .bytes_per_cycle = 2,
      .launch_us = 10}},
});

}  // namespace

GpuTraits TraitsOf(const GpuInfo& gpu) {
  const std::string identity = absl::AsciiStrToLower(gpu.vendor + " " + gpu.name);
  const auto* family = std::ranges::find_if(
      kFamilies, [&](const KnownFamily& known) { return absl::StrContains(identity, known.mark); });
  GpuTraits traits = family == kFamilies.end() ? GpuTraits() : family->traits;
  if (gpu.is_cpu) traits = kCpu;
  constexpr uint32_t kMostUnits = 4096;
  if (gpu.compute_units > 0)
    traits.units = static_cast<int>(std::min(gpu.compute_units, kMostUnits));
  traits.group_size = static_cast<int>(
      std::bit_floor(std::min<uint32_t>(traits.group_size, gpu.limits.group_size)));
  return traits;
}

}  // namespace kiln
