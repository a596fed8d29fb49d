#include "compiler/tuning/record_text.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kiln {
namespace {

constexpr char kFormatName[] = "kiln-records";
constexpr char kHeader[] = "kiln-records 1";
constexpr char kByteOrderMark[] = "\xef\xbb\xbf";

std::optional<RecordLine> ParseLine(absl::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(text, '\t');
  if (fields.size() != 5) return std::nullopt;
  // The class names a folder, so it has to be a digest.
  const absl::StatusOr<Digest> device_class = Digest::FromHex(fields[0]);
  TuningRecord record{fields[2]};
  if (!device_class.ok() || !absl::SimpleAtod(fields[3], &record.time_us) ||
      !std::isfinite(record.time_us) || !absl::SimpleAtoi(fields[4], &record.configs_tried)) {
    return std::nullopt;
  }
  return RecordLine{device_class->Hex(), fields[1], record};
}

}  // namespace

std::string FormatRecords(const std::vector<RecordLine>& lines) {
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (const auto& [device_class, key, record] : lines) {
    texts.push_back(absl::StrCat(device_class, "\t", key, "\t", record.config, "\t", record.time_us,
                                 "\t", record.configs_tried, "\n"));
  }
  std::ranges::sort(texts);
  return absl::StrCat(kHeader, "\n", absl::StrJoin(texts, ""));
}

absl::StatusOr<std::vector<RecordLine>> ParseRecords(std::string_view text) {
  const absl::string_view file = absl::StripPrefix({text.data(), text.size()}, kByteOrderMark);
  if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(file), kFormatName)) {
    return absl::InvalidArgumentError(
        absl::StrCat("not a file of tuning records: it does not start with '", kHeader, "'"));
  }
  std::vector<RecordLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(file, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line == kHeader) continue;
    if (absl::StartsWith(line, kFormatName)) {
      return absl::FailedPreconditionError(absl::StrCat("the records have another version than '",
                                                        kHeader, "', which this program reads"));
    }
    const std::optional<RecordLine> parsed = ParseLine(line);
    if (!parsed) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", number, " is not a device class, key, config, time and count between tabs"));
    }
    lines.push_back(*parsed);
  }
  return lines;
}

}  // namespace kiln
