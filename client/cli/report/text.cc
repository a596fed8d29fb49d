#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/report/report.h"

namespace kiln {
namespace {

constexpr size_t kHashDigits = 12;
// A longer cell pushes the rest of its own row aside instead of widening every row.
constexpr size_t kWidestColumn = 64;

struct Cell {
  std::string text;
  bool align_right = false;
};

// Names come from models and servers, and must not steer the terminal.
std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return text;
}

struct CellMaker {
  Cell operator()(const std::string& text) const { return {Printable(text)}; }
  Cell operator()(int64_t number) const { return {absl::StrCat(number), true}; }
  Cell operator()(double number) const { return {absl::StrFormat("%.2f", number), true}; }
  Cell operator()(bool flag) const { return {flag ? "yes" : "no"}; }
  Cell operator()(const Hash& hash) const { return {Printable(hash.hex.substr(0, kHashDigits))}; }
  Cell operator()(const Shape& shape) const { return {ToString(shape)}; }
  Cell operator()(const Table& /*table*/) const { return {}; }
  Cell operator()(const std::vector<std::string>& list) const {
    return {Printable(absl::StrJoin(list, ", "))};
  }
  Cell operator()(Bytes bytes) const {
    if (bytes.count < 1024) return {absl::StrCat(bytes.count, " B"), true};
    constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
    double size = static_cast<double>(bytes.count) / 1024;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
    return {absl::StrFormat("%.1f %s", size, kUnits[unit]), true};
  }
};

// In UTF-8 code points.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string Align(const std::vector<std::vector<Cell>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<Cell>& row : rows) {
    widths.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(Width(row[i].text), widths[i], kWidestColumn);
  }
  std::string text;
  for (const std::vector<Cell>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], Width(row[i].text)), ' ');
      absl::StrAppend(&line, row[i].align_right ? padding + row[i].text : row[i].text + padding,
                      "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string TableText(const Table& table) {
  std::vector<std::vector<Cell>> rows(1);
  for (const Field& field : table.front()) {
    rows[0].push_back(
        {absl::AsciiStrToUpper(field.key), std::visit(CellMaker(), field.value).align_right});
  }
  for (const Report& row : table) {
    rows.emplace_back();
    for (const Field& field : row) rows.back().push_back(std::visit(CellMaker(), field.value));
  }
  return Align(rows);
}

}  // namespace

std::string ToText(const Report& report) {
  std::vector<std::vector<Cell>> lines;
  std::vector<std::string> sections;
  for (const auto& [key, value] : report) {
    if (const auto* table = std::get_if<Table>(&value); table == nullptr) {
      lines.push_back({{key}, {std::visit(CellMaker(), value).text}});
    } else if (!table->empty()) {
      sections.push_back(absl::StrCat(key, ":\n", TableText(*table)));
    }
  }
  if (!lines.empty()) sections.insert(sections.begin(), Align(lines));
  return absl::StrJoin(sections, "\n");
}

}  // namespace kiln
