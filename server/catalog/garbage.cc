#include "server/catalog/garbage.h"

#include <algorithm>

#include "plan_format/support/environment.h"
#include "server/catalog/reports.h"

namespace kiln {

namespace {

constexpr absl::Duration kIdle = absl::Hours(30 * 24);

// $1 bytes have to go. A spared file counts as going, so that it costs no senior file its place.
// The standing of a file is that of the most senior request that it serves: 2^61 if that is vouched
// for, plus the time left until 2^60. Orphans hint that this catalog is not the latest, and a model
// may be published in that one.
constexpr char kChooseGarbage[] = R"sql(
  WITH published AS (
    SELECT plan, earlier_plan, check_key, code,
      coalesce(vouched * 2305843009213693952 + 1152921504606846976 - first_asked, 1) AS standing
    FROM requests LEFT JOIN seniority USING (device_class, options)
    WHERE model IN (SELECT model FROM members)),
  standings AS (
    SELECT digest, max(standing) AS standing FROM (
      SELECT plan AS digest, standing FROM published
      UNION ALL SELECT earlier_plan, standing FROM published
      UNION ALL SELECT file, standing FROM published JOIN checks ON key = check_key
      UNION ALL SELECT file, standing FROM published JOIN binaries USING (code)) AS uses
    GROUP BY digest),
  ranked AS (
    SELECT digest, kind, last_used, sum(size) OVER (
      ORDER BY CASE WHEN last_used < $4 THEN 0 ELSE coalesce(standing, 0) END, last_used, digest
    ) - size AS ahead
    FROM evictable_files LEFT JOIN standings USING (digest))
  SELECT digest FROM ranked WHERE (ahead < $1 OR last_used = 0) AND last_used < $2
    AND (kind != 'model' OR (NOT EXISTS (SELECT 1 FROM orphans WHERE purged = 0)
      AND (last_used < $3 OR EXISTS (SELECT 1 FROM requests WHERE model = digest)))))sql";

}  // namespace

uint64_t EvictableBytes(Sql& sql) { return sql.Number("SELECT sum(size) FROM evictable_files"); }

std::vector<Digest> ChooseGarbage(Sql& sql, uint64_t limit_bytes, const Spared& spared) {
  // What nothing needs counts as the oldest.
  sql.Run(R"sql(
      UPDATE files SET last_used = 0 WHERE kind != 'model' AND last_used < $1
        AND NOT EXISTS (SELECT 1 FROM requests WHERE plan = digest)
        AND NOT EXISTS (SELECT 1 FROM checks WHERE file = digest)
        AND NOT EXISTS (SELECT 1 FROM given_checks WHERE file = digest)
        AND digest NOT IN (SELECT earlier_plan FROM requests)
        AND digest NOT IN (SELECT file FROM binaries WHERE code IN (SELECT code FROM requests)))sql",
          spared.unneeded);
  const uint64_t bytes = EvictableBytes(sql);
  std::vector<Digest> chosen;
  for (const SqlRow& row : sql.Run(kChooseGarbage, bytes - std::min(bytes, limit_bytes), spared.any,
                                   spared.upload, WallTime() - kIdle)) {
    chosen.push_back(row.Hash(0));
  }
  return chosen;
}

void ForgetOldRows(Sql& sql) {
  const absl::Time yesterday = WallTime() - absl::Hours(24);
  const absl::Time long_ago = WallTime() - 90 * absl::Hours(24);
  sql.Run("DELETE FROM leases WHERE expires < $1", yesterday);
  sql.Run("DELETE FROM checks WHERE failure != '' AND asked < $1", yesterday);
  sql.Run("DELETE FROM drivers WHERE last_seen < $1", long_ago);
  ForgetReportsBefore(sql, long_ago);
  sql.Run("DELETE FROM notices WHERE time < $1", yesterday);
  sql.Run(
      "DELETE FROM seniority WHERE vouched = 0 AND NOT EXISTS (SELECT 1 FROM requests r "
      "WHERE r.device_class = seniority.device_class AND r.options = seniority.options)");
  sql.Run(
      "DELETE FROM verdicts WHERE state != 'withdrawn' "
      "AND NOT EXISTS (SELECT 1 FROM files WHERE digest = plan)");
}

}  // namespace kiln
