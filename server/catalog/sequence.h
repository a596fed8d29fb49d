#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "plan_format/support/environment.h"
#include "server/storage/database.h"

namespace kiln {

// The time, so that it is also above those of a catalog that was lost or restored, but never at or
// below the one before.
inline int64_t NextSequence(int64_t previous) {
  return std::max(previous + 1, absl::ToUnixMicros(WallTime()));
}

// Uses up the release's next version number. After a restore that is above any that the lost
// catalog can have given.
inline uint32_t TakeVersionNumber(Sql& sql, const std::string& release) {
  const int64_t number =
      std::max(sql.Number("SELECT last_version FROM releases WHERE name = $1", release) + 1,
               sql.Number("SELECT max(least_version) FROM restores"));
  sql.Run("INSERT INTO releases VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET last_version = $2",
          release, number);
  return number;
}

}  // namespace kiln
