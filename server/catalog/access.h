#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/service/admin.pb.h"
#include "server/storage/database.h"

// Who may do what, the keys that sign, and the log of what admins did.
namespace kiln {

// Each may do what those before it may.
enum class Role : uint8_t { kDevice, kTuner, kAdmin };
// "device", "tuner" or "admin".
std::string Name(Role role);

struct Caller {
  std::string name;
  Role role = Role::kDevice;
  // By an import, until an admin resumes it.
  bool is_suspended = false;
};

absl::StatusOr<v1::NewToken> CreateToken(Sql& sql, const std::string& name,
                                         const std::string& role);
absl::Status RevokeToken(Sql& sql, const std::string& name);
absl::Status ResumeTokens(Sql& sql, const v1::ResumeTokensRequest& request);
absl::StatusOr<v1::Tokens> ListTokens(Sql& sql, const std::string& page = "");
// By the token's digest.
std::optional<Caller> FindToken(Sql& sql, const Digest& token);

absl::Status AddKey(Sql& sql);
// The last one stays. As it goes, a key signs the list of those that remain.
absl::Status RetireKey(Sql& sql, const std::string& prefix);
v1::Keys ListKeys(Sql& sql);
absl::StatusOr<std::vector<SigningKey>> ReadSigningKeys(Sql& sql);
// Signed Successions, the oldest first.
std::vector<v1::Signed> ReadSuccessions(Sql& sql);

// An entry is begun before its action, so that none goes unlogged. Returns what identifies it.
int64_t BeginAuditEntry(Sql& sql, const Caller& caller, const std::string& action,
                        const std::string& request);
void FinishAuditEntry(Sql& sql, int64_t entry, const absl::Status& outcome);
// The latest so many, the oldest of them first.
absl::StatusOr<v1::AuditLog> ReadAuditLog(Sql& sql, const v1::ReadAuditLogRequest& request);

}  // namespace kiln
