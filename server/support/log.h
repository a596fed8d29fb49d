#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/status.h"

namespace kiln {

using LogField = std::pair<const char*, std::variant<std::string, double>>;

// One JSON object on a line of standard error, in ASCII. `level` is "info", "warning" or "error".
void Log(const char* level, const char* event, std::initializer_list<LogField> fields = {});

// For work in the background, which has nobody to return an error to.
void LogIfFailed(const char* event, const absl::Status& status);

}  // namespace kiln
