#include "executor/device_choice.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace kiln {

std::optional<size_t> ChooseDevice(std::span<const GpuInfo> devices, const std::string& wanted) {
  // A single digit is a mistaken index rather than a name, which "1" in "LLVM 15" would match.
  if (size_t index = 0; absl::SimpleAtoi(wanted, &index)) {
    if (index < devices.size()) return index;
    if (wanted.size() == 1) return std::nullopt;
  }
  const std::string part = absl::AsciiStrToLower(wanted);
  std::optional<size_t> first_cpu;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (!absl::StrContains(absl::AsciiStrToLower(devices[i].name), part)) continue;
    if (!devices[i].is_cpu) return i;
    if (!first_cpu) first_cpu = i;
  }
  return first_cpu;
}

}  // namespace kiln
