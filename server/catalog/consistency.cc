#include "server/catalog/consistency.h"

#include <array>

#include "absl/strings/escaping.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Each gives a sentence for every row that breaks a rule. A database checks its foreign keys only
// as rows are written.
constexpr std::array kRules = {
    "SELECT name || ':' || tag || ' points to a version that is missing' FROM tags t "
    "WHERE NOT EXISTS (SELECT 1 FROM members m WHERE m.name = t.name AND m.version = t.version) "
    "OR (candidate != 0 AND NOT EXISTS "
    "(SELECT 1 FROM members m WHERE m.name = t.name AND m.version = t.candidate))",
    "SELECT DISTINCT name || ':' || tag || ' has a history but is missing' FROM tag_history h "
    "WHERE NOT EXISTS (SELECT 1 FROM tags t WHERE t.name = h.name AND t.tag = h.tag)",
    "SELECT DISTINCT name || ' has a version above its last' FROM members m "
    "WHERE NOT EXISTS (SELECT 1 FROM releases r WHERE r.name = m.name AND last_version >= version)",
    "SELECT 'the published file ' || digest || ' is not listed' FROM published_files p "
    "WHERE NOT EXISTS (SELECT 1 FROM files f WHERE f.digest = p.digest)",
    "SELECT 'the plan ' || plan || ' is not listed' FROM requests "
    "WHERE NOT EXISTS (SELECT 1 FROM files WHERE digest = plan)",
    "SELECT 'there is no signing key' WHERE NOT EXISTS (SELECT 1 FROM signing_keys)"};

std::vector<std::string> FindContradictions(Sql& sql) {
  std::vector<std::string> faults;
  for (const char* rule : kRules) {
    for (const SqlRow& row : sql.Run(absl::StrCat(rule, " LIMIT 10")))
      faults.push_back(row.Text(0));
  }
  for (const SqlRow& row :
       sql.Run("SELECT name, version, member, model, description FROM members")) {
    v1::Member member;
    if (!member.ParseFromString(row.Text(4)) || member.name() != row.Text(2) ||
        member.model() != row.Text(3)) {
      faults.push_back(absl::StrCat(row.Text(0), "@", row.Integer(1), " has a damaged member"));
    }
  }
  for (const SqlRow& row : sql.Run("SELECT key, secret FROM signing_keys")) {
    const absl::StatusOr<SigningKey> key = SigningKey::FromSecret(row.Text(1));
    if (!key.ok() || key->public_key() != row.Text(0))
      faults.push_back("the signing key " + row.Text(0) + " is damaged");
  }
  return faults;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindCatalogFaults(Database& database) {
  const absl::Status storage = database.CheckStorage();
  if (absl::IsUnavailable(storage)) return storage;
  std::vector<std::string> faults = {std::string(storage.message())};
  if (storage.ok()) {
    KILN_ASSIGN_OR_RETURN(faults, database.Read(FindContradictions));
  }
  for (std::string& fault : faults) fault = absl::CHexEscape(fault);
  return faults;
}

}  // namespace kiln
