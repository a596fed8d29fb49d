#include "compiler/kernels/config.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace kiln {

std::string ToString(const Config& config) {
  std::string text = absl::StrCat("t", config.threads);
  if (config.tiles.size() > 1) absl::StrAppend(&text, "-g", absl::StrJoin(config.grid, "x"));
  for (const Tile& tile : config.tiles) {
    absl::StrAppend(&text, "-k", tile.split, "m", tile.rows, "n", tile.columns);
  }
  return text;
}

std::optional<Config> ParseConfig(const std::string& text) {
  std::vector<int> numbers;
  for (const auto digits : absl::StrSplit(text, absl::ByAnyChar("tgxkmn-"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(digits, &numbers.emplace_back())) return std::nullopt;
  }
  if (numbers.size() % 3 != 1) return std::nullopt;
  Config config = {.threads = numbers[0]};
  for (size_t i = 1; i < numbers.size(); i += 3) {
    if (i == 1 && numbers.size() > 4) {
      config.grid = {numbers[1], numbers[2], numbers[3]};
    } else {
      config.tiles.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
    }
  }
  return ToString(config) == text ? std::optional(config) : std::nullopt;
}

}  // namespace kiln
