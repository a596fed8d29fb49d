#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "plan_format/plan/tensor.h"

// What a command has to say, held once and printed either for people or as JSON.
namespace kiln {

// Printed as "1.5 MiB" for people, and as a plain number in JSON.
struct Bytes {
  uint64_t count = 0;
};

// Printed as its first characters for people, and whole in JSON.
struct Hash {
  std::string hex;
};

// A kernel's description. For people it is wrapped between its stages, as a list is between items.
struct Description {
  std::string text;
};

// Exporters make very long names, so for people each is cut short.
struct NodeNames {
  std::vector<std::string> names;
};

struct Field;
using Report = std::vector<Field>;
// To be printed as text, rows have the same keys in the same order, and hold no tables or reports.
using Table = std::vector<Report>;

struct Field {
  using Value = std::variant<std::string, int64_t, double, bool, Bytes, Hash, Description,
                             NodeNames, Shape, std::vector<std::string>, Table, Report>;

  std::string key;
  Value value;
};

inline Report operator+(Report first, const Report& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A size or a count as a field's value.
inline int64_t Count(uint64_t count) { return static_cast<int64_t>(count); }

// Names come from models and servers, and must not steer the terminal.
std::string Printable(std::string text);

// Aligned "key value" lines, and then each table that has rows, under its key.
std::string ToText(const Report& report);

// One object, with a final newline.
std::string ToJson(const Report& report);

inline std::string Format(const Report& report, bool json) {
  return json ? ToJson(report) : ToText(report);
}

}  // namespace kiln
