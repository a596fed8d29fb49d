#include "plan_format/plan/load_errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace kiln {
namespace {

constexpr char kDeviceLost[] = "kiln/device-lost";
constexpr char kGroupLimit[] = "kiln/group-limit";

}  // namespace

absl::Status DeviceLostError(const std::string& message) {
  return AsDeviceLost(absl::UnavailableError("the device was lost: " + message));
}

absl::Status AsDeviceLost(absl::Status status) {
  status.SetPayload(kDeviceLost, absl::Cord());
  return status;
}

bool IsDeviceLost(const absl::Status& status) { return status.GetPayload(kDeviceLost).has_value(); }

absl::Status GroupLimitError(const std::string& message, uint32_t limit) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(kGroupLimit, absl::Cord(std::to_string(limit)));
  return status;
}

std::optional<uint32_t> GroupLimitOf(const absl::Status& status) {
  const absl::optional<absl::Cord> text = status.GetPayload(kGroupLimit);
  uint32_t limit = 0;
  if (!text || !absl::SimpleAtoi(std::string(*text), &limit)) return std::nullopt;
  return limit;
}

}  // namespace kiln
