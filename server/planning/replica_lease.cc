#include "server/planning/replica_lease.h"

#include "plan_format/protocol/signing.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/leases.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr absl::Duration kLength = absl::Seconds(5);
constexpr char kPrefix[] = "replica ";

}  // namespace

absl::StatusOr<std::unique_ptr<ReplicaLease>> ReplicaLease::TryTake(Database& database,
                                                                    const std::string& work) {
  const std::string holder = RandomHex(12);
  KILN_ASSIGN_OR_RETURN(const Grant grant, database.Transact(Access::kBookkeeping, [&](Sql& sql) {
    return TakeLease(sql, kPrefix + work, holder, kLength);
  }));
  return std::unique_ptr<ReplicaLease>(
      grant.is_granted ? new ReplicaLease(database, kPrefix + work, holder) : nullptr);
}

ReplicaLease::ReplicaLease(Database& database, std::string work, std::string holder)
    : database_(database),
      work_(std::move(work)),
      holder_(std::move(holder)),
      renewal_(kLength / 4, [this] {
        LogIfFailed("renew_lease", database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
          RenewLease(sql, work_, holder_, kLength);
        }));
      }) {}

ReplicaLease::~ReplicaLease() {
  LogIfFailed("release_lease", database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
    ReleaseLease(sql, work_, holder_);
  }));
}

void ReplicaLease::BreakAll(Sql& sql) {
  sql.Run("DELETE FROM leases WHERE work LIKE $1 || '%'", kPrefix);
}

}  // namespace kiln
