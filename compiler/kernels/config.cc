#include "compiler/kernels/config.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace kiln {
namespace {

// By MatrixUnit.
constexpr std::string_view kUnitLetters = "pfhc";

}  // namespace

std::string ToString(const Config& config) {
  std::string text = absl::StrCat("t", config.threads);
  if (config.tiles.size() > 1)
    text += config.spreads ? "-o" : "-g" + absl::StrJoin(config.grid, "x");
  for (const Tile& tile : config.tiles) {
    absl::StrAppend(&text, "-k", tile.split, "m", tile.rows, "n", tile.columns,
                    tile.on_matrix_cores ? "w" : "");
  }
  if (const std::optional<Block>& block = config.block) {
    text += '-';
    text += kUnitLetters[static_cast<size_t>(block->unit)];
    absl::StrAppend(&text, block->rows, "x", block->columns, "x", block->depth, "s", block->stages,
                    "a", block->across);
  }
  return text;
}

std::optional<Config> ParseConfig(const std::string& text) {
  Config config;
  for (const absl::string_view part : absl::StrSplit(text, '-', absl::SkipEmpty())) {
    std::vector<int> numbers;
    for (const auto digits :
         absl::StrSplit(part, absl::ByAnyChar("tgxkmnwpfhcsao"), absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(digits, &numbers.emplace_back())) return std::nullopt;
    }
    numbers.resize(5);
    if (const size_t unit = kUnitLetters.find(part.front()); unit != std::string_view::npos) {
      config.block = {static_cast<MatrixUnit>(unit),
                      numbers[0],
                      numbers[1],
                      numbers[2],
                      numbers[3],
                      numbers[4]};
    }
    if (part.front() == 't') config.threads = numbers[0];
    if (part.front() == 'o') config.spreads = true;
    if (part.front() == 'g') config.grid = {numbers[0], numbers[1], numbers[2]};
    if (part.front() == 'k') {
      config.tiles.push_back({numbers[0], numbers[1], numbers[2], part.back() == 'w'});
    }
  }
  return ToString(config) == text ? std::optional(config) : std::nullopt;
}

}  // namespace kiln
