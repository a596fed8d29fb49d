#pragma once

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "server/storage/database.h"

// What may go. The view kept_files in schema.cc says what may not.
namespace kiln {

uint64_t EvictableBytes(Sql& sql);

// Only files that were last used before these times are chosen.
struct Spared {
  absl::Time any;
  // A model that was uploaded to be published, which no request needs yet.
  absl::Time upload;
  // While the cache is within its limit, a file that nothing needs.
  absl::Time unneeded;
};

// Plans that no request points to and companions that go with nothing. Then others until the rest
// is within the limit: first, by last use, what serves no published model or has been idle for a
// month. Then the plans of published models with their companions, by seniority: classes and
// options that only devices have asked for before those that a tuner or an admin has, and the
// newest first. So whatever a device makes up evicts only itself.
std::vector<Digest> ChooseGarbage(Sql& sql, uint64_t limit_bytes, const Spared& spared);

// Leases, notices and failed self-checks after a day, silent devices after 90, and the proofs and
// seniority of vanished plans.
void ForgetOldRows(Sql& sql);

}  // namespace kiln
