#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

// Between names and the values of enumerations that count from zero.
namespace kiln {

// For writing a Name function. A value past the names gives its number.
template <typename Enum>
std::string NameIn(std::initializer_list<const char*> names, Enum value) {
  const auto number = static_cast<size_t>(value);
  return number < names.size() ? names.begin()[number] : absl::StrCat(number);
}

// The value up to `last` that Name calls `text`.
template <typename Enum>
absl::StatusOr<Enum> ParseName(const std::string& text, Enum last) {
  std::vector<std::string> names;
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    if (names.emplace_back(Name(static_cast<Enum>(number))) == text) {
      return static_cast<Enum>(number);
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("'", absl::CHexEscape(text), "' is not one of ", absl::StrJoin(names, ", ")));
}

// The index of the first item whose `name` is the key, or else the key as a decimal index.
std::optional<size_t> FindByNameOrPosition(const auto& items, const std::string& key) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].name == key) return i;
  }
  size_t position = 0;
  if (absl::SimpleAtoi(key, &position) && position < items.size()) return position;
  return std::nullopt;
}

}  // namespace kiln
