#include "server/catalog/checks.h"

#include "absl/strings/escaping.h"
#include "compiler/compiler.h"
#include "compiler/tuning/self_check.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/environment.h"

namespace kiln {
namespace {

constexpr absl::Duration kFailureLasts = absl::Minutes(5);

}  // namespace

CheckSource CheckSource::OfModel(const PlanQuery& query) {
  return {CheckKeyPrefix() + SelfCheckKey(query.model, query.options).Hex(),
          ConservativeQuery(query)};
}

CheckSource CheckSource::OfKernels(const PlanQuery& query, const Digest& plan,
                                   std::string records) {
  return {CheckKeyPrefix() + plan.Hex(), query, std::move(records)};
}

std::string CheckKeyPrefix() { return absl::StrCat(kCompilerVersion, "-"); }

std::optional<ComputedCheck> FindCheck(Sql& sql, const std::string& key) {
  const auto row = sql.Row(
      "SELECT digest, failure, asked FROM checks LEFT JOIN files ON digest = file AND damaged = 0 "
      "WHERE key = $1 AND (digest IS NOT NULL OR failure != '')",
      key);
  if (!row) return std::nullopt;
  ComputedCheck check = {row->Text(0)};
  absl::CUnescape(row->Text(1), &check.failure);
  check.is_due_again =
      check.file.empty() && WallTime() - absl::FromUnixMicros(row->Integer(2)) > kFailureLasts;
  return check;
}

void SaveCheck(Sql& sql, const CheckSource& source, const ComputedCheck& check) {
  sql.Run("DELETE FROM checks WHERE key = $1", source.key);
  sql.Run(
      "INSERT INTO checks (key, model, options, file, failure, asked) "
      "SELECT $1, digest, $3, nullif($4, ''), $5, $6 FROM files WHERE digest = $2",
      source.key, source.query.model, SqlBlob{ToWire(source.query.options).SerializeAsString()},
      check.file, absl::CHexEscape(check.failure), WallTime());
}

void ForgetFailedChecks(Sql& sql, const Digest& model) {
  sql.Run("DELETE FROM checks WHERE model = $1 AND failure != ''", model);
}

}  // namespace kiln
