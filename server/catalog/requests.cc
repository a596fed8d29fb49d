#include "server/catalog/requests.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "compiler/compiler.h"
#include "plan_format/plan/binaries.h"
#include "plan_format/protocol/wire.h"
#include "server/catalog/sequence.h"

namespace kiln {
namespace {

constexpr uint32_t kDefaultPage = 100;
constexpr uint32_t kLongestPage = 10'000;

constexpr char kSelectPlans[] =
    "SELECT plan, model, device, device_class, options, tuned_kernels, size, demand, pinned, "
    "last_used, key FROM requests JOIN files ON digest = plan ";

v1::CachedPlan ReadPlan(const SqlRow& row) {
  v1::CachedPlan plan;
  plan.set_digest(row.Text(0));
  plan.set_model(row.Text(1));
  plan.set_device(row.Text(2));
  plan.set_device_class(row.Text(3));
  plan.set_options(row.Text(4));
  plan.set_tuned_kernels(row.Integer(5));
  plan.set_size(row.Integer(6));
  plan.set_requests(row.Integer(7));
  plan.set_pinned(row.Integer(8) != 0);
  plan.set_last_used_unix_us(row.Integer(9));
  return plan;
}

// A later compiler's plan stays, so that replicas do not undo each other's work during an upgrade.
bool IsEarlierCompiler(const std::string& version) {
  int theirs = 0;
  int ours = 0;
  return !absl::SimpleAtoi(version, &theirs) ||
         (absl::SimpleAtoi(kCompilerVersion, &ours) && theirs < ours);
}

}  // namespace

std::string DeviceLabel(const GpuInfo& gpu) {
  return Name(gpu.backend) + " " + absl::CHexEscape(gpu.name);
}

void PointRequest(Sql& sql, const PlanQuery& query, const NewPlan& added, bool is_promotion) {
  const Digest key = RequestKey(query);
  const auto before = sql.Row(
      "SELECT plan, compiler, earlier_plan, settled, sequence FROM requests WHERE key = $1", key);
  std::string earlier_plan;
  bool is_settled = is_promotion;
  if (before) {
    const bool is_upgrade = IsEarlierCompiler(before->Text(1));
    earlier_plan = before->Text(is_upgrade ? 0 : 2);
    is_settled |= before->Integer(3) != 0 && (is_upgrade || before->Hash(0) == added.digest);
  }
  sql.Run(
      "INSERT INTO requests (key, plan, model, device_class, device, options, query, check_key, "
      "code, compiler, tuned_kernels, sequence, settled, earlier_plan, records) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) "
      "ON CONFLICT (key) DO UPDATE SET plan = $2, check_key = $8, code = $9, compiler = $10, "
      "tuned_kernels = $11, sequence = $12, settled = $13, earlier_plan = $14, records = $15, "
      "tuned_by = ''",
      key, added.digest, query.model, DeviceClass(query.gpu), DeviceLabel(query.gpu),
      absl::CHexEscape(CanonicalForm(query.options)), SqlBlob{ToWire(query).SerializeAsString()},
      CheckOf(query, {.plan = added.digest, .records = added.records}).key, CodeDigest(added.plan),
      added.plan.compiler_version, added.plan.tuned_kernels,
      NextSequence(before ? before->Integer(4) : 0), is_settled, earlier_plan,
      SqlBlob{added.records});
}

std::optional<Pointer> FindRequest(Sql& sql, const Digest& request) {
  const auto row = sql.Row(
      "SELECT plan, code, sequence, pinned, compiler, earlier_plan, records FROM requests "
      "JOIN files ON digest = plan WHERE key = $1 AND damaged = 0",
      request);
  if (!row) return std::nullopt;
  Pointer pointer = {row->Hash(0), row->Text(1), static_cast<uint64_t>(row->Integer(2)),
                     row->Integer(3) != 0};
  pointer.is_outdated = !pointer.is_pinned && IsEarlierCompiler(row->Text(4));
  if (!row->Text(5).empty()) pointer.earlier_plan = row->Hash(5);
  if (row->Text(4) == kCompilerVersion) pointer.records = row->Text(6);
  return pointer;
}

CheckSource CheckOf(const PlanQuery& query, const Pointer& pointer) {
  return pointer.records.empty() ? CheckSource::OfModel(query)
                                 : CheckSource::OfKernels(query, pointer.plan, pointer.records);
}

absl::StatusOr<v1::ListPlansResponse> ListPlans(Sql& sql, const v1::ListPlansRequest& filter) {
  const uint32_t limit =
      std::min(filter.limit() == 0 ? kDefaultPage : filter.limit(), kLongestPage);
  KILN_ASSIGN_OR_RETURN(const std::string page, ParseDigestPrefix(filter.page()));
  KILN_ASSIGN_OR_RETURN(const std::string device_class, ParseDigestPrefix(filter.device_class()));
  // Only the conditions that apply, so that the database can choose an index.
  std::string statement = absl::StrCat(kSelectPlans, "WHERE key > $1");
  std::vector<SqlValue> arguments = {page};
  const auto require = [&](const std::string& value, const char* condition) {
    if (value.empty()) return;
    arguments.emplace_back(absl::CHexEscape(value));
    statement +=
        " AND " + absl::StrReplaceAll(condition, {{"?", absl::StrCat("$", arguments.size())}});
  };
  const bool is_release =
      sql.Row("SELECT 1 FROM releases WHERE name = $1", absl::CHexEscape(filter.model()))
          .has_value();
  require(filter.model(), is_release ? "model IN (SELECT model FROM members WHERE name = ?)"
                                     : "model >= ? AND model < ? || 'g'");
  require(device_class, "device_class >= ? AND device_class < ? || 'g'");
  require(filter.device(), "lower(device) LIKE '%' || lower(?) || '%'");
  if (filter.only_pinned()) statement += " AND pinned = 1";
  // No index finds what these two filters keep, so a page looks through only so many.
  std::string last_searched;
  if ((!filter.device().empty() || filter.only_pinned()) && filter.model().empty() &&
      device_class.empty()) {
    const auto row =
        sql.Row("SELECT key FROM requests WHERE key > $1 ORDER BY key LIMIT 1 OFFSET $2", page,
                kLongestPage);
    if (row) last_searched = row->Text(0);
  }
  require(last_searched, "key <= ?");
  arguments.emplace_back(int64_t{limit} + 1);
  const SqlRows rows =
      sql.RunWith(absl::StrCat(statement, " ORDER BY key LIMIT $", arguments.size()), arguments);

  v1::ListPlansResponse list;
  for (size_t i = 0; i < rows.size() && i < limit; ++i)
    list.mutable_plans()->Add(ReadPlan(rows[i]));
  list.set_next_page(rows.size() > limit ? rows[limit - 1].Text(10) : last_searched);
  return list;
}

absl::StatusOr<Digest> FindPlanByPrefix(Sql& sql, const std::string& text) {
  KILN_ASSIGN_OR_RETURN(const std::string prefix, ParseDigestPrefix(text));
  const SqlRows rows = sql.Run(
      "SELECT digest FROM files WHERE kind = 'plan' AND digest >= $1 AND digest < $1 || 'g' LIMIT "
      "2",
      prefix);
  if (rows.size() == 1 && !prefix.empty()) return rows[0].Hash(0);
  if (rows.size() > 1 && !prefix.empty()) {
    return absl::InvalidArgumentError("several plans have a digest that starts with '" + prefix +
                                      "'");
  }
  return absl::NotFoundError("there is no plan '" + prefix + "'");
}

v1::PlanDetails ShowPlan(Sql& sql, const Digest& plan) {
  v1::PlanDetails details;
  details.set_digest(plan.Hex());
  for (const SqlRow& row :
       sql.Run(absl::StrCat(kSelectPlans, "WHERE plan = $1 ORDER BY key"), plan)) {
    details.mutable_requests()->Add(ReadPlan(row));
  }
  const auto about = sql.Row(
      "SELECT compiler, code, CASE WHEN file IS NOT NULL THEN 'ready' WHEN failure != '' THEN "
      "failure "
      "WHEN r.model IN (SELECT model FROM members) THEN 'pending' ELSE 'none' END "
      "FROM requests r LEFT JOIN checks c ON c.key = check_key WHERE plan = $1",
      plan);
  if (!about) return details;
  details.set_compiler_version(about->Text(0));
  details.set_self_check(about->Text(2));
  for (const SqlRow& row : sql.Run(
           "SELECT v.driver, state, file, reason FROM verdicts v "
           "LEFT JOIN binaries b ON code = $2 AND b.driver = v.driver WHERE plan = $1 ORDER BY 1",
           plan, about->Text(1))) {
    v1::Verdict& verdict = *details.add_drivers();
    verdict.set_driver(row.Text(0));
    verdict.set_state(row.Text(1));
    verdict.set_has_binaries(!row.Text(2).empty());
    verdict.set_reason(row.Text(3));
  }
  return details;
}

void PinPlan(Sql& sql, const Digest& plan, bool is_pinned) {
  sql.Run("UPDATE requests SET pinned = $2, tuned_by = '' WHERE plan = $1", plan, is_pinned);
}

std::vector<PlanQuery> QueriesOf(Sql& sql, const Digest& plan) {
  std::vector<PlanQuery> queries;
  for (const SqlRow& row : sql.Run("SELECT query FROM requests WHERE plan = $1", plan)) {
    v1::PlanQuery wire;
    wire.ParseFromString(row.Text(0));
    if (absl::StatusOr<PlanQuery> query = FromWire(wire); query.ok())
      queries.push_back(*std::move(query));
  }
  return queries;
}

absl::StatusOr<std::string> ParseDigestPrefix(const std::string& text) {
  if (std::ranges::all_of(text, absl::ascii_isxdigit)) return absl::AsciiStrToLower(text);
  return absl::InvalidArgumentError("'" + absl::CHexEscape(text) +
                                    "' is not the start of a digest");
}

}  // namespace kiln
