#include "client/kept_files.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "plan_format/support/cache_folder.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A header with a digest of the rest, then a line for each input: type, shape and escaped name.
std::string EncodeInputs(const std::vector<DeclaredInput>& inputs) {
  std::string lines;
  for (const DeclaredInput& input : inputs) {
    absl::StrAppend(&lines, static_cast<int>(input.type), "\t", absl::StrJoin(input.shape, ","),
                    "\t", absl::CEscape(input.name), "\n");
  }
  return absl::StrCat("kiln-inputs 1 ", Digest::Of(lines).Hex(), "\n", lines);
}

std::optional<DeclaredInput> DecodeInput(absl::string_view line) {
  const std::vector<absl::string_view> fields = absl::StrSplit(line, '\t');
  DeclaredInput input;
  int type = 0;
  if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &type) ||
      !absl::CUnescape(fields[2], &input.name)) {
    return std::nullopt;
  }
  input.type = static_cast<DataType>(type);
  for (const absl::string_view extent : absl::StrSplit(fields[1], ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(extent, &input.shape.emplace_back())) return std::nullopt;
  }
  return input;
}

}  // namespace

std::optional<std::string> ReadKeptPlan(const std::filesystem::path& path) {
  absl::StatusOr<std::string> file = ReadFile(path);
  if (!file.ok() || !DecodePlan(*file).ok()) return std::nullopt;
  MarkUsed(path);
  return *std::move(file);
}

absl::Status KeepPlan(const std::filesystem::path& path, std::string_view file) {
  return Annotate(WriteFileAtomically(path, file), "the plan was not kept");
}

std::optional<std::vector<DeclaredInput>> ReadKeptInputs(const std::filesystem::path& path) {
  const std::string text = ReadFile(path).value_or("");
  std::vector<DeclaredInput> inputs;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (std::optional<DeclaredInput> input = DecodeInput(line)) inputs.push_back(*input);
  }
  if (EncodeInputs(inputs) != text) return std::nullopt;
  return inputs;
}

absl::Status KeepInputs(const std::filesystem::path& path,
                        const std::vector<DeclaredInput>& inputs) {
  return WriteFileAtomically(path, EncodeInputs(inputs));
}

}  // namespace kiln
