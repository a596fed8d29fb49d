#include "executor/cl/driver_facts.h"

#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace kiln::cl {
namespace {

using PowerVrVersion = std::array<uint32_t, 3>;

// From such as "25.3@6908880". Zeros for any other form.
PowerVrVersion ParsePowerVrVersion(const std::string& driver) {
  const std::vector<std::string> parts = absl::StrSplit(driver, absl::ByAnyChar(".@ "));
  PowerVrVersion version{};
  for (size_t i = 0; i < version.size(); ++i) {
    if (i >= parts.size() || !absl::SimpleAtoi(parts[i], &version[i])) return {};
  }
  return version;
}

}  // namespace

size_t MostKernelsInCommandBuffer(const std::string& platform, const std::string& device,
                                  const std::string& driver) {
  constexpr size_t kMostOnPhones = 32;
  constexpr PowerVrVersion kFirstGoodPowerVr = {25, 3, 6908880};
  // Kiln's own tests run on this one.
  if (platform == "Portable Computing Language") return SIZE_MAX;
  const bool is_good_powervr =
      absl::StrContains(device, "PowerVR") && ParsePowerVrVersion(driver) >= kFirstGoodPowerVr;
  return is_good_powervr || absl::StrContains(platform, "clvk") ? kMostOnPhones : 0;
}

bool AvoidsHalfArithmetic(const std::string& device) {
  return absl::StrContains(device, "PowerVR") && absl::StrContains(device, "GE8");
}

}  // namespace kiln::cl
