#pragma once

#include <string>

#include "absl/time/time.h"
#include "plan_format/protocol/tuning_session.h"
#include "server/storage/database.h"

// Work that one replica or one tuner has to itself until it stops renewing it. Leases only save
// work: nothing goes wrong if two believe that they hold one.
namespace kiln {

// Also renews the holder's own.
Grant TakeLease(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length);
void RenewLease(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length);
void ReleaseLease(Sql& sql, const std::string& work, const std::string& holder);

// See TuningSession::Claim. Empty work only releases.
Grant ClaimWork(Sql& sql, const std::string& work, const std::string& holder,
                absl::Duration length);

}  // namespace kiln
