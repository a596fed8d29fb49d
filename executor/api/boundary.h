#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kiln/executor.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

// What the functions of the C API share: the passage of errors, options and timeouts.
namespace kiln {

inline kiln_error* ToError(const absl::Status& status) {
  if (status.ok()) return nullptr;
  const std::optional<uint32_t> group_limit = GroupLimitOf(status);
  int32_t code = IsDeviceLost(status) ? KILN_DEVICE_LOST : status.raw_code();
  if (group_limit) code = KILN_GROUP_LIMIT;
  return kiln_error_new(code, std::string(status.message()).c_str(), group_limit.value_or(0));
}

// Frees the error.
inline absl::Status TakeError(kiln_error* error) {
  if (error == nullptr) return absl::OkStatus();
  const std::unique_ptr<kiln_error, void (*)(kiln_error*)> owned(error, kiln_error_free);
  const int32_t code = kiln_error_code(error);
  const std::string message = kiln_error_message(error);
  if (code == KILN_DEVICE_LOST) return AsDeviceLost(absl::UnavailableError(message));
  if (code == KILN_GROUP_LIMIT) return GroupLimitError(message, kiln_error_group_limit(error));
  return {static_cast<absl::StatusCode>(code), message};
}

// Runs the body of a function, unless one of the required pointers is null. No exception reaches C.
template <typename Body>
kiln_error* AtBoundary(std::initializer_list<const void*> required, Body body) noexcept {
  if (std::ranges::count(required, nullptr) > 0) {
    return kiln_error_new(KILN_INVALID_ARGUMENT, "a required argument is null", 0);
  }
  try {
    return ToError(body());
  } catch (const std::bad_alloc&) {
    return kiln_error_new(KILN_RESOURCE_EXHAUSTED, "out of memory", 0);
  } catch (const std::exception& error) {
    return kiln_error_new(KILN_INTERNAL, error.what(), 0);
  }
}

// Reads a struct that starts with its size, as a program built with any version of the header wrote
// it. Null gives the defaults.
template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  if (given->struct_size < sizeof(size_t))
    return absl::InvalidArgumentError("struct_size is not set");
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos) {
    return absl::UnimplementedError("an option is set that this library is too old for");
  }
  std::memcpy(&options, given, std::min(sizeof(Options), bytes.size()));
  return options;
}

inline absl::StatusOr<absl::Duration> ReadTimeout(double seconds) {
  if (std::isnan(seconds)) return absl::InvalidArgumentError("the timeout is not a number");
  return seconds < 0 ? absl::InfiniteDuration() : absl::Seconds(seconds);
}

// The enumerator that comes `number - first` from the start.
template <typename Enum>
absl::StatusOr<Enum> ReadEnum(const char* what, int32_t number, Enum last, int32_t first = 0) {
  if (number >= first && number - first <= static_cast<int32_t>(last))
    return static_cast<Enum>(number - first);
  return absl::InvalidArgumentError(absl::StrCat("there is no ", what, " ", number));
}

// The same for an option whose zero means that it is not given.
template <typename Enum>
absl::StatusOr<std::optional<Enum>> ReadOptionalEnum(const char* what, int32_t number, Enum last) {
  if (number == 0) return std::nullopt;
  return ReadEnum(what, number, last, 1);
}

enum class Side : uint8_t { kInput, kOutput };

}  // namespace kiln
