#include "server/catalog/garbage.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace kiln {

uint64_t EvictableBytes(Sql& sql) { return sql.Number("SELECT sum(size) FROM evictable_files"); }

std::vector<Digest> ChooseGarbage(Sql& sql, uint64_t limit_bytes, absl::Time before,
                                  absl::Time unneeded_before) {
  // What nothing needs counts as the oldest.
  sql.Run(R"sql(
      UPDATE files SET last_used = 0 WHERE kind != 'model' AND last_used < $1
        AND NOT EXISTS (SELECT 1 FROM requests WHERE plan = digest)
        AND NOT EXISTS (SELECT 1 FROM checks WHERE file = digest)
        AND digest NOT IN (SELECT file FROM binaries WHERE code IN (SELECT code FROM requests)))sql",
          unneeded_before);
  const uint64_t bytes = EvictableBytes(sql);
  std::vector<Digest> chosen;
  for (const SqlRow& row : sql.Run(
           "SELECT digest FROM (SELECT digest, last_used, sum(size) OVER (ORDER BY last_used, "
           "digest) - size AS older "
           "FROM evictable_files WHERE last_used < $2) AS ranked WHERE older < $1 OR last_used = 0",
           bytes - std::min(bytes, limit_bytes), before)) {
    chosen.push_back(row.Hash(0));
  }
  return chosen;
}

void ForgetOldRows(Sql& sql) {
  const absl::Time yesterday = absl::Now() - absl::Hours(24);
  const absl::Time long_ago = absl::Now() - 90 * absl::Hours(24);
  sql.Run("DELETE FROM leases WHERE expires < $1", yesterday);
  sql.Run("DELETE FROM checks WHERE failure != '' AND asked < $1", yesterday);
  sql.Run("DELETE FROM drivers WHERE last_seen < $1", long_ago);
  sql.Run("DELETE FROM device_reports WHERE reported < $1", long_ago);
  sql.Run(
      "DELETE FROM verdicts WHERE state != 'withdrawn' "
      "AND NOT EXISTS (SELECT 1 FROM files WHERE digest = plan)");
}

}  // namespace kiln
