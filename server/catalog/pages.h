#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/storage/database.h"

// What the listings share. A page's name says where it starts, and comes back from the caller.
namespace kiln {

// For listings of short rows, and for those whose rows each cost some queries.
inline constexpr int64_t kLongPage = 1000;
inline constexpr int64_t kShortPage = 100;

inline absl::Status NoSuchPage() {
  return absl::InvalidArgumentError("that is no next_page of this listing");
}

// The parts between commas of a page's name. Each is empty for the first page.
inline absl::StatusOr<std::vector<std::string>> SplitPage(const std::string& page, size_t count) {
  if (page.empty()) return std::vector<std::string>(count);
  std::vector<std::string> parts = absl::StrSplit(page, ',');
  if (parts.size() != count || !std::ranges::all_of(page, absl::ascii_isgraph)) return NoSuchPage();
  return parts;
}

inline absl::StatusOr<int64_t> PageNumber(const std::string& text, int64_t first = 0) {
  int64_t number = first;
  if (text.empty() || (absl::SimpleAtoi(text, &number) && number >= 0)) return number;
  return NoSuchPage();
}

// For a query that asked for one row more than a page has. Drops that, and says if it was there.
inline bool CutPage(SqlRows& rows, int64_t page) {
  if (std::ssize(rows) <= page) return false;
  rows.resize(page);
  return true;
}

}  // namespace kiln
