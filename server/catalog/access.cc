#include "server/catalog/access.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/pages.h"
#include "server/catalog/sequence.h"

namespace kiln {
namespace {

constexpr size_t kSecretBytes = 32;
constexpr size_t kLongestLoggedRequest = 2000;

}  // namespace

std::string Name(Role role) { return NameIn({"device", "tuner", "admin"}, role); }

// A token is too random to be guessed from its digest, so that needs no salt.
absl::StatusOr<v1::NewToken> CreateToken(Sql& sql, const std::string& name,
                                         const std::string& role) {
  KILN_RETURN_IF_ERROR(CheckName("token", name));
  KILN_RETURN_IF_ERROR(ParseName(role, Role::kAdmin).status());
  v1::NewToken created;
  created.set_name(name);
  created.set_role(role);
  created.set_token("kiln_" + RandomHex(kSecretBytes));
  if (!sql.Row("INSERT INTO tokens VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING RETURNING 1",
               name, Digest::Of(created.token()), role, WallTime())) {
    return absl::AlreadyExistsError("there is a token called " + name + " already");
  }
  return created;
}

absl::Status RevokeToken(Sql& sql, const std::string& name) {
  KILN_RETURN_IF_ERROR(CheckName("token", name));
  if (sql.Row("DELETE FROM tokens WHERE name = $1 RETURNING 1", name)) return absl::OkStatus();
  return absl::NotFoundError("there is no token called " + name);
}

absl::Status ResumeTokens(Sql& sql, const v1::ResumeTokensRequest& request) {
  if (request.all() != request.names().empty())
    return absl::InvalidArgumentError("name the tokens, or else give --all");
  if (request.all()) sql.Run("UPDATE tokens SET suspended = 0");
  for (const std::string& name : request.names()) {
    KILN_RETURN_IF_ERROR(CheckName("token", name));
    if (!sql.Row("UPDATE tokens SET suspended = 0 WHERE name = $1 RETURNING 1", name))
      return absl::NotFoundError("there is no token called " + name);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Tokens> ListTokens(Sql& sql, const std::string& page) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> after, SplitPage(page, 1));
  SqlRows rows = sql.Run(
      "SELECT name, role, created, suspended FROM tokens WHERE name > $1 ORDER BY name LIMIT $2",
      after[0], kLongPage + 1);
  v1::Tokens list;
  if (CutPage(rows, kLongPage)) list.set_next_page(rows.back().Text(0));
  for (const SqlRow& row : rows) {
    v1::Token& token = *list.add_tokens();
    token.set_name(row.Text(0));
    token.set_role(row.Text(1));
    token.set_created_unix_us(row.Integer(2));
    token.set_suspended(row.Integer(3) != 0);
  }
  return list;
}

std::optional<Caller> FindToken(Sql& sql, const Digest& token) {
  const auto row = sql.Row("SELECT name, role, suspended FROM tokens WHERE digest = $1", token);
  if (!row) return std::nullopt;
  return Caller{"token " + row->Text(0),
                ParseName(row->Text(1), Role::kAdmin).value_or(Role::kDevice),
                row->Integer(2) != 0};
}

absl::Status AddKey(Sql& sql) {
  const std::string secret = RandomHex(kSecretBytes);
  KILN_ASSIGN_OR_RETURN(const SigningKey key, SigningKey::FromSecret(secret));
  sql.Run("INSERT INTO signing_keys VALUES ($1, $2, $3)", key.public_key(), secret, WallTime());
  return absl::OkStatus();
}

absl::Status RetireKey(Sql& sql, const std::string& prefix) {
  const std::string text = absl::CHexEscape(prefix);
  const SqlRows retired = sql.Run(
      "DELETE FROM signing_keys WHERE substr(key, 1, length($1)) = $1 RETURNING key, secret", text);
  if (retired.size() != 1 || prefix.empty()) {
    return absl::NotFoundError("'" + text + "' is not the start of exactly one key");
  }
  const v1::Keys remaining = ListKeys(sql);
  if (remaining.keys().empty())
    return absl::FailedPreconditionError("that is the only key; add another first");
  v1::Succession succession;
  for (const v1::Key& key : remaining.keys()) succession.add_keys(key.key());
  // A damaged key can vouch for nothing, and must still be able to go.
  if (const absl::StatusOr<SigningKey> key = SigningKey::FromSecret(retired[0].Text(1)); key.ok()) {
    sql.Run("INSERT INTO key_successions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            retired[0].Text(0),
            NextSequence(sql.Number("SELECT max(retired) FROM key_successions")),
            SqlBlob{Sign(succession, {&*key, 1}).SerializeAsString()});
  }
  return absl::OkStatus();
}

v1::Keys ListKeys(Sql& sql) {
  v1::Keys list;
  for (const SqlRow& row : sql.Run("SELECT key, created FROM signing_keys ORDER BY created")) {
    v1::Key& key = *list.add_keys();
    key.set_key(row.Text(0));
    key.set_created_unix_us(row.Integer(1));
  }
  return list;
}

absl::StatusOr<std::vector<SigningKey>> ReadSigningKeys(Sql& sql) {
  std::vector<SigningKey> keys;
  for (const SqlRow& row : sql.Run("SELECT secret FROM signing_keys ORDER BY created")) {
    KILN_ASSIGN_OR_RETURN(keys.emplace_back(), SigningKey::FromSecret(row.Text(0)));
  }
  return keys;
}

std::vector<v1::Signed> ReadSuccessions(Sql& sql) {
  std::vector<v1::Signed> successions;
  for (const SqlRow& row : sql.Run("SELECT statement FROM key_successions ORDER BY retired"))
    successions.emplace_back().ParseFromString(row.Text(0));
  return successions;
}

int64_t BeginAuditEntry(Sql& sql, const Caller& caller, const std::string& action,
                        const std::string& request) {
  const int64_t time = NextSequence(sql.Number("SELECT max(time) FROM audit_log"));
  sql.Run("INSERT INTO audit_log VALUES ($1, $2, $3, $4, '')", time, caller.name, action,
          request.substr(0, kLongestLoggedRequest));
  return time;
}

void FinishAuditEntry(Sql& sql, int64_t entry, const absl::Status& outcome) {
  sql.Run("UPDATE audit_log SET outcome = $2 WHERE time = $1", entry,
          absl::StatusCodeToString(outcome.code()));
}

absl::StatusOr<v1::AuditLog> ReadAuditLog(Sql& sql, const v1::ReadAuditLogRequest& request) {
  constexpr int64_t kMostEntries = 10'000;
  const int64_t count =
      request.limit() == 0 ? kShortPage : std::min<int64_t>(request.limit(), kMostEntries);
  KILN_ASSIGN_OR_RETURN(const int64_t before, PageNumber(request.page(), INT64_MAX));
  SqlRows rows = sql.Run(
      "SELECT time, caller, action, outcome, request FROM audit_log WHERE time < $1 "
      "ORDER BY time DESC LIMIT $2",
      before, count + 1);
  v1::AuditLog log;
  if (CutPage(rows, count)) log.set_next_page(absl::StrCat(rows.back().Integer(0)));
  std::ranges::reverse(rows);
  for (const SqlRow& row : rows) {
    v1::AuditEntry& entry = *log.add_entries();
    entry.set_time_unix_us(row.Integer(0));
    entry.set_caller(row.Text(1));
    entry.set_action(row.Text(2));
    entry.set_outcome(row.Text(3));
    entry.set_request(row.Text(4));
  }
  return log;
}

}  // namespace kiln
