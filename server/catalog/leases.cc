#include "server/catalog/leases.h"

#include "plan_format/support/environment.h"

namespace kiln {

Grant TakeLease(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length) {
  const absl::Time now = WallTime();
  Grant grant = {.is_granted = true};
  if (const auto row =
          sql.Row("SELECT holder, expires, abandoned FROM leases WHERE work = $1", work)) {
    const bool is_anothers = !row->Text(0).empty() && row->Text(0) != holder;
    if (is_anothers && absl::FromUnixMicros(row->Integer(1)) > now) return {};
    grant.abandoned = row->Integer(2) + (is_anothers ? 1 : 0);
  }
  sql.Run(
      "INSERT INTO leases VALUES ($1, $2, $3, $4) ON CONFLICT (work) "
      "DO UPDATE SET holder = $2, expires = $3, abandoned = $4",
      work, holder, now + length, grant.abandoned);
  return grant;
}

void RenewLease(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length) {
  sql.Run("UPDATE leases SET expires = $3 WHERE work = $1 AND holder = $2", work, holder,
          WallTime() + length);
}

// That work has been abandoned stays known.
void ReleaseLease(Sql& sql, const std::string& work, const std::string& holder) {
  sql.Run("DELETE FROM leases WHERE work = $1 AND holder = $2 AND abandoned = 0", work, holder);
  sql.Run("UPDATE leases SET holder = '' WHERE work = $1 AND holder = $2", work, holder);
}

Grant ClaimWork(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length) {
  const std::string whole = work.substr(0, work.find('/'));
  for (const SqlRow& row : sql.Run("SELECT work FROM leases WHERE holder = $1", holder)) {
    if (row.Text(0) != work && row.Text(0) != whole) ReleaseLease(sql, row.Text(0), holder);
  }
  if (work.empty()) return {};
  const Grant grant = TakeLease(sql, whole, holder, length);
  return grant.is_granted && work != whole ? TakeLease(sql, work, holder, length) : grant;
}

}  // namespace kiln
