#include "plan_format/support/byte_size.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace kiln {

absl::StatusOr<uint64_t> ParseByteSize(const std::string& text) {
  const std::map<std::string, double> units = {
      {"", 1},       {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12},  {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
      {"k", 0x1p10}, {"m", 0x1p20},   {"g", 0x1p30},   {"t", 0x1p40}};
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const auto unit = units.find(absl::AsciiStrToLower(text.substr(digits)));
  double number = 0;
  if (unit == units.end() || !absl::SimpleAtod(text.substr(0, digits), &number) ||
      number * unit->second >= 0x1p63) {
    return absl::InvalidArgumentError(text + " is not a size such as 500MB or 1.5GiB");
  }
  return static_cast<uint64_t>(number * unit->second);
}

}  // namespace kiln
