#pragma once

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "server/storage/database.h"

// What may go. The view kept_files in schema.cc says what may not.
namespace kiln {

uint64_t EvictableBytes(Sql& sql);

// Plans that no request points to and companions that go with nothing, if they were last used
// before `unneeded_before`. Then, of those used before `before`, the oldest until the rest is
// within the limit.
std::vector<Digest> ChooseGarbage(Sql& sql, uint64_t limit_bytes, absl::Time before,
                                  absl::Time unneeded_before);

// Leases and failed self-checks after a day, silent devices after 90, and proofs of vanished plans.
void ForgetOldRows(Sql& sql);

}  // namespace kiln
