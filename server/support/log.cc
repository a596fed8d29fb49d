#include "server/support/log.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"

namespace kiln {

void Log(const char* level, const char* event, std::initializer_list<LogField> fields) {
  nlohmann::ordered_json line = {
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())},
      {"level", level},
      {"event", event}};
  for (const LogField& field : fields) {
    std::visit([&](const auto& value) { line[field.first] = value; }, field.second);
  }
  const std::string text =
      line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n";
  std::fputs(text.c_str(), stderr);
}

void LogIfFailed(const char* event, const absl::Status& status) {
  if (!status.ok()) Log("error", event, {{"error", std::string(status.message())}});
}

}  // namespace kiln
