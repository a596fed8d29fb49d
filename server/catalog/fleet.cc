#include "server/catalog/fleet.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/compiler.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/names.h"
#include "server/catalog/drivers.h"
#include "server/catalog/releases.h"
#include "server/catalog/requests.h"
#include "server/catalog/sequence.h"

namespace kiln {
namespace {

absl::StatusOr<std::vector<GpuInfo>> ChosenDevices(Sql& sql,
                                                   const v1::ListTargetsRequest& request) {
  std::vector<std::string> encoded(request.gpu_infos().begin(), request.gpu_infos().end());
  std::vector<std::string> prefixes(request.device_classes().begin(),
                                    request.device_classes().end());
  if (encoded.empty() && prefixes.empty()) prefixes = {""};
  for (const std::string& text : prefixes) {
    KILN_ASSIGN_OR_RETURN(const std::string prefix, ParseDigestPrefix(text));
    const SqlRows rows = sql.Run(
        "SELECT gpu_info FROM drivers WHERE device_class LIKE $1 || '%' ORDER BY device, driver",
        prefix);
    if (rows.empty() && !prefix.empty()) {
      return absl::NotFoundError("no device class that starts with '" + prefix + "' has been seen");
    }
    for (const SqlRow& row : rows) encoded.push_back(row.Text(0));
  }
  std::vector<GpuInfo> devices;
  for (const std::string& bytes : encoded) {
    KILN_ASSIGN_OR_RETURN(devices.emplace_back(), DecodeGpuInfo(bytes));
  }
  return devices;
}

std::vector<v1::PlanOptions> UsedOptions(Sql& sql, const std::string& release,
                                         const std::string& member, const GpuInfo& gpu) {
  const std::string conservative = DeviceLabel(ConservativeQuery({.gpu = gpu}).gpu);
  for (const std::string& device_class : {DeviceClass(gpu), std::string()}) {
    std::vector<v1::PlanOptions> used;
    for (const SqlRow& row :
         sql.Run("SELECT query FROM requests WHERE key IN (SELECT min(key) FROM requests "
                 "WHERE model IN (SELECT model FROM members WHERE name = $1 AND member = $2) "
                 "AND $3 IN ('', device_class) AND device LIKE $4 || ' %' AND device != $5 "
                 "GROUP BY options) ORDER BY options",
                 release, member, device_class, Name(gpu.backend), conservative)) {
      v1::PlanQuery query;
      if (query.ParseFromString(row.Text(0))) used.push_back(query.options());
    }
    if (!used.empty()) return used;
  }
  return {v1::PlanOptions()};
}

// What devices will ask of a member, given options that they have used. Those may have had the
// published shapes and outputs of another version.
std::vector<v1::PlanOptions> OptionsToPrepare(const v1::Member& member,
                                              const v1::PlanOptions& used) {
  absl::StatusOr<PlanOptions> options = FromWire(used);
  if (!options.ok() || !HasPublishedOptions(member)) return {used};
  const PlanOptions own = OptionsForMember(member, *options);
  if (!member.input_shapes().empty()) options->input_shapes.clear();
  if (!member.outputs().empty()) options->outputs.clear();
  const PlanOptions usual = OptionsForMember(member, *options);
  if (CanonicalForm(own) == CanonicalForm(usual)) return {ToWire(own)};
  return {ToWire(own), ToWire(usual)};
}

}  // namespace

v1::GetWorkResponse ListWork(Sql& sql, const GpuInfo& gpu) {
  v1::GetWorkResponse list;
  for (const SqlRow& row :
       sql.Run(R"sql(
      SELECT query, needs_proof, needs_tuning FROM (
        SELECT query, r.key, demand,
          CASE WHEN state = 'suspected' THEN 1 ELSE 0 END AS is_suspected,
          CASE WHEN state = 'proven' AND check_key LIKE $4 || '%' AND self_check = coalesce(file, '')
                    AND (file IS NOT NULL OR r.model NOT IN (SELECT model FROM members))
               THEN 0 ELSE 1 END AS needs_proof,
          CASE WHEN tuned_by = $3 OR pinned = 1 THEN 0 ELSE 1 END AS needs_tuning
        FROM requests r JOIN files m ON m.digest = r.model AND m.damaged = 0
        LEFT JOIN verdicts v ON v.plan = r.plan AND driver = $2
        LEFT JOIN checks c ON c.key = check_key
        WHERE device_class = $1 AND coalesce(state, '') != 'withdrawn') AS work
      WHERE needs_proof = 1 OR needs_tuning = 1
      ORDER BY is_suspected DESC, demand DESC, key LIMIT 256)sql",
               DeviceClass(gpu), DriverDigest(gpu), kCompilerVersion, CheckKeyPrefix())) {
    v1::PlanQuery query;
    query.ParseFromString(row.Text(0));
    // A class has plans for each set of features. Every device can run those for none.
    GpuInfo target = gpu;
    target.features = FromWire(query).value_or(PlanQuery()).gpu.features;
    if (target.features != gpu.features && target.features != GpuFeatures()) continue;
    query.set_gpu_info(EncodeGpuInfo(target));
    v1::Work& work = *list.add_work();
    *work.mutable_query() = std::move(query);
    work.set_needs_proof(row.Integer(1) != 0);
    work.set_needs_tuning(row.Integer(2) != 0);
  }
  return list;
}

void FinishTuning(Sql& sql, const Digest& request) {
  sql.Run("UPDATE requests SET tuned_by = $2 WHERE key = $1", request, kCompilerVersion);
}

bool RecordProof(Sql& sql, const PlanQuery& query, const Pointer& pointer,
                 const std::string& self_check, const std::string& failure) {
  const Digest& plan = pointer.plan;
  const Digest driver = DriverDigest(query.gpu);
  const bool has_failed = !failure.empty();
  if (!sql.Row("INSERT INTO verdicts VALUES ($1, $2, $3, $4, $5) ON CONFLICT (plan, driver) "
               "DO UPDATE SET state = $3, self_check = $4, reason = $5 "
               "WHERE verdicts.state != 'withdrawn' RETURNING 1",
               plan, driver, has_failed ? "withdrawn" : "proven", ShortText(self_check),
               ShortText(failure))) {
    return false;
  }
  // A withdrawn plan is kept too: compiled again, it might differ and so be offered again.
  sql.Run("UPDATE requests SET settled = 1 WHERE plan = $1", plan);
  // A pinned plan of an earlier compiler still names that compiler's check.
  sql.Run("UPDATE requests SET check_key = $2 WHERE key = $1", RequestKey(query),
          CheckOf(query, pointer).key);
  if (!self_check.empty()) {
    sql.Run(
        "UPDATE requests SET earlier_plan = '' WHERE plan = $1 "
        "AND NOT EXISTS (SELECT 1 FROM verdicts WHERE plan = $1 AND state != 'proven')",
        plan);
  }
  if (has_failed) {
    sql.Run("UPDATE requests SET sequence = $2 WHERE plan = $1", plan,
            NextSequence(sql.Number("SELECT max(sequence) FROM requests WHERE plan = $1", plan)));
  }
  return has_failed;
}

absl::Status RecordRanking(Sql& sql, const Digest& request, const v1::Ranking& ranking) {
  for (const std::string& backend : ranking.backends()) {
    KILN_RETURN_IF_ERROR(ParseName(backend, kBackends.back()).status());
    if (std::ranges::count(ranking.backends(), backend) > 1)
      return absl::InvalidArgumentError("the ranking has " + backend + " twice");
  }
  sql.Run("UPDATE requests SET ranking = $2 WHERE key = $1", request,
          absl::StrJoin(ranking.backends(), ","));
  return absl::OkStatus();
}

v1::Ranking FindRanking(Sql& sql, const Digest& request) {
  v1::Ranking ranking;
  if (const auto row = sql.Row("SELECT ranking FROM requests WHERE key = $1", request)) {
    for (const absl::string_view backend : absl::StrSplit(row->Text(0), ',', absl::SkipEmpty()))
      ranking.add_backends(std::string(backend));
  }
  return ranking;
}

absl::StatusOr<v1::ListTargetsResponse> ListTargets(Sql& sql,
                                                    const v1::ListTargetsRequest& request) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  KILN_ASSIGN_OR_RETURN(const v1::Mapping mapping, ResolveName(sql, name));
  KILN_ASSIGN_OR_RETURN(const std::vector<GpuInfo> devices, ChosenDevices(sql, request));
  v1::Version both = mapping.current();
  both.MergeFrom(mapping.candidate());
  v1::ListTargetsResponse list;
  for (const v1::Member& member : both.members()) {
    for (const GpuInfo& gpu : devices) {
      for (const v1::PlanOptions& options :
           request.has_options() ? std::vector{request.options()}
                                 : UsedOptions(sql, name.release, member.name(), gpu)) {
        for (v1::PlanOptions& asked : OptionsToPrepare(member, options)) {
          v1::PlanQuery& query = *list.add_queries() = ToWire(PlanQuery{.gpu = gpu});
          query.set_model(member.model());
          *query.mutable_options() = std::move(asked);
        }
      }
    }
  }
  return list;
}

}  // namespace kiln
