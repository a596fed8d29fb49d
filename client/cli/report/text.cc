#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/report/report.h"

namespace kiln {
namespace {

constexpr size_t kHashDigits = 12;
constexpr size_t kWrapWidth = 52;

struct Cell {
  // It may have several lines.
  std::string text;
  bool align_right = false;
};

bool StartsCodePoint(char byte) { return (byte & 0xc0) != 0x80; }

// In UTF-8 code points.
size_t Width(const std::string& text) { return std::ranges::count_if(text, StartsCodePoint); }

// Joins the pieces, with `separator` and then a space or, where a line is full, a line break.
std::string Wrap(const std::vector<std::string>& pieces, const char* separator) {
  std::string text;
  size_t used = 0;
  for (const std::string& piece : pieces) {
    if (!text.empty()) {
      const bool fits = used + Width(piece) < kWrapWidth;
      absl::StrAppend(&text, separator, fits ? " " : "\n");
      used = fits ? used + 2 : 0;
    }
    text += Printable(piece);
    used += Width(piece);
  }
  return text;
}

std::string Shorten(std::string text) {
  if (Width(text) <= kWrapWidth) return text;
  size_t end = kWrapWidth - 3;
  while (end > 0 && !StartsCodePoint(text[end])) --end;
  return text.replace(end, std::string::npos, "...");
}

struct CellMaker {
  Cell operator()(const std::string& text) const { return {Printable(text)}; }
  Cell operator()(int64_t number) const { return {absl::StrCat(number), true}; }
  Cell operator()(double number) const { return {absl::StrFormat("%.2f", number), true}; }
  Cell operator()(bool flag) const { return {flag ? "yes" : "no"}; }
  Cell operator()(const Hash& hash) const { return {Printable(hash.hex.substr(0, kHashDigits))}; }
  Cell operator()(const Shape& shape) const { return {ToString(shape)}; }
  Cell operator()(const Table& /*table*/) const { return {}; }
  Cell operator()(const Report& /*report*/) const { return {}; }
  Cell operator()(const std::vector<std::string>& list) const { return {Wrap(list, ",")}; }
  Cell operator()(NodeNames nodes) const {
    for (std::string& name : nodes.names) name = Shorten(std::move(name));
    return (*this)(nodes.names);
  }
  Cell operator()(const Description& description) const {
    const std::string marked =
        absl::StrReplaceAll(description.text, {{" | ", " |\n"}, {" & ", " &\n"}, {" [", "\n["}});
    return {Wrap(absl::StrSplit(marked, '\n'), "")};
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

// The same cells, with a row for each line.
std::vector<std::vector<Cell>> SplitLines(const std::vector<std::vector<Cell>>& rows) {
  std::vector<std::vector<Cell>> lines;
  for (const std::vector<Cell>& row : rows) {
    const size_t first = lines.size();
    for (size_t column = 0; column < row.size(); ++column) {
      size_t line = first;
      for (const absl::string_view text : absl::StrSplit(row[column].text, '\n')) {
        if (line == lines.size()) lines.emplace_back(row.size());
        lines[line++][column] = {std::string(text), row[column].align_right};
      }
    }
  }
  return lines;
}

std::string Align(const std::vector<std::vector<Cell>>& cells) {
  const std::vector<std::vector<Cell>> rows = SplitLines(cells);
  std::vector<size_t> widths;
  for (const std::vector<Cell>& row : rows) {
    widths.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  std::string text;
  for (const std::vector<Cell>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i].text), ' ');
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

std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  // U+0080 to U+009F are controls too.
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    if (text[i] == '\xc2' && (text[i + 1] & 0xe0) == 0x80) text.replace(i, 2, " ");
  }
  return text;
}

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
