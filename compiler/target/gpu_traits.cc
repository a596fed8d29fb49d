#include "compiler/target/gpu_traits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kiln {
namespace {

constexpr GpuTraits Nvidia(int units, int matrix_multiply_adds = 512) {
  return {.units = units,
          .gigahertz = 1.75,
          .multiply_adds_per_cycle = 128,
          .matrix_multiply_adds_per_cycle = matrix_multiply_adds,
          .resident_threads = 1024,
          .resident_shared_bytes = 160 * 1024,
          .has_fast_shared_memory = true,
          .group_size = 1024,
          .bytes_per_cycle = 40,
          .round_trip_cycles = 350,
          .barrier_cycles = 60,
          .launch_us = 5,
          // Its next step above 32 registers is 64, which a group of 1024 threads can still have.
          .vectors_to_claim = 11,
          .register_option = "-cl-nv-maxrregcount=",
          .registers = 65536,
          .takes_ptx = true,
          .has_half_arithmetic = true,
          .subgroup_size = 32};
}

constexpr GpuTraits Adreno(uint32_t flush_every) {
  return {.units = 2,
          .multiply_adds_per_cycle = 256,
          .warp = 64,
          .resident_threads = 2048,
          .group_size = 256,
          .bytes_per_cycle = 16,
          .vector_registers = 24,
          .loads_in_flight = 12,
          .flush = {flush_every},
          .storage = StorageType::kTexture};
}

constexpr GpuTraits Mali(bool is_before_valhall) {
  return {.warp = 16,
          .barrier_cycles = 400,
          .load_cycles = 0.25,
          .memory_cycles = 1,
          .vector_registers = 14,
          .loads_in_flight = 8,
          .flush = {24, is_before_valhall},
          .storage = StorageType::kTexture};
}

constexpr GpuTraits PowerVr(uint32_t flush_every) {
  return {.units = 1, .flush = {flush_every}, .storage = StorageType::kTexture};
}

constexpr GpuTraits kCpu = {.gigahertz = 2.5,
                            .multiply_adds_per_cycle = 8,
                            .warp = 8,
                            .resident_threads = 256,
                            .group_size = 256,
                            .round_trip_cycles = 20,
                            .barrier_cycles = 400};

struct KnownFamily {
  // Between bars. One of them is found in the vendor and name, in lower case and without "(tm)".
  const char* marks;
  GpuTraits traits;
};

// The first match counts. The figures are estimates from public specifications, and only those for
// the H100 have been checked against measurements.
constexpr std::array kFamilies = std::to_array<KnownFamily>({
    {"nvidia h100|nvidia h200", Nvidia(132, 4096)},
    {"tegra", Nvidia(8)},
    {"nvidia", Nvidia(40)},
    {"adreno 64|adreno 65|adreno 66|adreno 68|adreno 69|adreno 7|adreno 8", Adreno(0)},
    {"fd64|fd65|fd66|fd68|fd69|fd7|fd8", Adreno(0)},
    {"adreno|freedreno", Adreno(16)},
    {"mali-g310|mali-g510|mali-g710|mali-g715|mali-g720|mali-g725", Mali(false)},
    {"mali-t|mali-g31|mali-g51|mali-g52|mali-g71|mali-g72|mali-g76", Mali(true)},
    {"mali", Mali(false)},
    {"powervr ge8|rogue ge8|powervr gm9|rogue gm9", PowerVr(4)},
    {"powervr", PowerVr(16)},
    {"v3d",
     {.units = 2,
      .gigahertz = 0.5,
      .multiply_adds_per_cycle = 16,
      .warp = 16,
      .resident_threads = 256,
      .bytes_per_cycle = 4,
      .vector_registers = 8,
      .loads_in_flight = 4}},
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

DriverFaults FaultsOf(const GpuInfo& gpu) {
  const bool is_any = gpu.vendor.empty();
  if (gpu.backend == Backend::kOpenCl) return {.pocl_barriers = is_any || gpu.is_cpu};
  return {
      .nvidia_glsl = is_any || absl::StrContains(absl::AsciiStrToLower(gpu.vendor), "nvidia"),
      .mali_read_only_blocks = gpu.backend == Backend::kOpenGl && (is_any || gpu.vendor == "ARM")};
}

GpuTraits TraitsOf(const GpuInfo& gpu) {
  const std::string identity = absl::StrReplaceAll(
      absl::AsciiStrToLower(gpu.vendor + " " + gpu.name), {{" (tm)", ""}, {"(tm)", ""}});
  const auto is_any_of = [&](const char* between_bars) {
    const std::vector<absl::string_view> marks = absl::StrSplit(between_bars, '|');
    return std::ranges::any_of(marks, [&](auto mark) { return absl::StrContains(identity, mark); });
  };
  const auto* family = std::ranges::find_if(kFamilies, is_any_of, &KnownFamily::marks);
  GpuTraits traits = family == kFamilies.end() ? GpuTraits() : family->traits;
  if (gpu.is_cpu) traits = kCpu;
  // A generic target may meet any driver, and other drivers for a vendor's GPUs have other names.
  if (gpu.backend != Backend::kOpenCl || gpu.vendor != "NVIDIA Corporation") {
    traits.register_option = nullptr;
    traits.takes_ptx = false;
    traits.has_half_arithmetic = false;
    traits.subgroup_size =
        gpu.backend == Backend::kOpenCl ? 0 : static_cast<int>(gpu.features.subgroup_size);
  }
  if (gpu.backend == Backend::kOpenCl) traits.vectors_to_claim = 0;
  traits.takes_ptx &= !gpu.features.matrix_shapes.empty();
  traits.has_half_arithmetic |= gpu.has_half_arithmetic;
  // Qualcomm's OpenGL ES runs out of memory unless it is flushed, and one for the 506 needs that
  // after every dispatch.
  if (gpu.backend == Backend::kOpenGl && is_any_of("adreno 6")) traits.flush = {16};
  if (gpu.backend == Backend::kOpenGl && is_any_of("adreno 4|adreno 5")) traits.flush = {1};
  // A recorded launch costs the host nothing, and there is no queue to flush.
  if (gpu.backend == Backend::kVulkan) {
    traits.launch_us /= 2;
    traits.flush = {};
  }
  constexpr uint32_t kMostUnits = 4096;
  if (gpu.compute_units > 0)
    traits.units = static_cast<int>(std::min(gpu.compute_units, kMostUnits));
  traits.group_size = static_cast<int>(
      std::bit_floor(std::min<uint32_t>(traits.group_size, gpu.limits.group_size)));
  return traits;
}

// Left alone, NVIDIA's compiler keeps to 32 registers, and so makes each load wait for the last.
std::string RegisterOption(const GpuTraits& traits, int threads, int registers) {
  if (traits.register_option == nullptr) return "";
  // A thread gets them in eights.
  return absl::StrCat(traits.register_option,
                      std::min(traits.registers / threads / 8 * 8, registers));
}

}  // namespace kiln
