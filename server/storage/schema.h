#pragma once

#include <array>
#include <span>

#include "absl/status/status.h"
#include "server/storage/database.h"

namespace kiln {

// Entry i turns schema version i into version i + 1.
std::span<const char* const> CatalogMigrations();

// Applies those that the database lacks, all or none. A newer schema is refused.
absl::Status Migrate(Database& database,
                     std::span<const char* const> migrations = CatalogMigrations());

// The tables of a snapshot, each after those that it refers to. The others describe one
// installation.
inline constexpr std::array kExportedTables = {"files",
                                               "releases",
                                               "members",
                                               "given_checks",
                                               "tags",
                                               "tag_history",
                                               "rollouts",
                                               "tag_drivers",
                                               "past_holds",
                                               "requests",
                                               "seniority",
                                               "checks",
                                               "binaries",
                                               "verdicts",
                                               "tuning_records",
                                               "wrong_plans",
                                               "drivers",
                                               "device_reports",
                                               "device_histories",
                                               "tallies",
                                               "restores",
                                               "tokens",
                                               "revoked_certificates",
                                               "signing_keys",
                                               "key_successions",
                                               "audit_log"};

}  // namespace kiln
