#include "client/cli/admin_commands.h"

#include <filesystem>
#include <set>

#include "client/cli/model_file.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

std::string FormatUtc(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

Report Describe(const PublishedModel& model) {
  return {{"name", model.name.ToString()},
          {"digest", Hash{model.digest.Hex()}},
          {"size", Bytes{model.size}},
          {"published", FormatUtc(model.published)}};
}

Report Describe(const CachedPlan& plan) {
  return {{"digest", Hash{plan.digest.Hex()}},
          {"model", Hash{plan.model.Hex()}},
          {"device", plan.device},
          {"device_class", Hash{plan.device_class}},
          {"precision", Name(plan.precision)},
          {"tuned_kernels", Count(plan.tuned_kernels)},
          {"size", Bytes{plan.size}},
          {"last_used", FormatUtc(plan.last_used)}};
}

template <typename T>
Table DescribeEach(const std::vector<T>& items) {
  Table table;
  for (const T& item : items) table.push_back(Describe(item));
  return table;
}

}  // namespace

absl::StatusOr<Report> PublishCommand(AdminClient& admin, const std::string& path,
                                      const std::string& name) {
  KILN_ASSIGN_OR_RETURN(const std::string contents, ReadModelFile(path));
  const absl::StatusOr<PublishedModel> model =
      admin.Publish(name.empty() ? std::filesystem::path(path).stem().string() : name, contents);
  KILN_RETURN_IF_ERROR(Annotate(model.status(), "cannot publish " + path));
  return Describe(*model);
}

absl::StatusOr<Report> ListCommand(AdminClient& admin) {
  KILN_ASSIGN_OR_RETURN(const std::vector<PublishedModel> models, admin.ListModels());
  KILN_ASSIGN_OR_RETURN(const std::vector<CachedPlan> plans, admin.ListPlans());
  return Report{{"models", DescribeEach(models)}, {"plans", DescribeEach(plans)}};
}

absl::StatusOr<Report> StatsCommand(AdminClient& admin) {
  KILN_ASSIGN_OR_RETURN(const ServerStats stats, admin.GetStats());
  return Report{{"models", Count(stats.models)},
                {"model_bytes", Bytes{stats.model_bytes}},
                {"plans", Count(stats.plans)},
                {"plan_bytes", Bytes{stats.plan_bytes}},
                {"cache_limit_bytes", Bytes{stats.cache_limit_bytes}},
                {"tuning_records", Count(stats.tuning_records)},
                {"hits", Count(stats.hits)},
                {"compiles", Count(stats.compiles)},
                {"evictions", Count(stats.evictions)}};
}

absl::StatusOr<Report> RemoveModelCommand(AdminClient& admin, const std::string& name) {
  KILN_RETURN_IF_ERROR(admin.RemoveModel(name));
  return Report{{"removed", name}};
}

absl::StatusOr<Report> RemovePlanCommand(AdminClient& admin, const std::string& prefix) {
  KILN_ASSIGN_OR_RETURN(const std::vector<CachedPlan> plans, admin.ListPlans());
  std::set<Digest> matches;
  for (const CachedPlan& plan : plans) {
    if (!prefix.empty() && plan.digest.Hex().starts_with(prefix)) matches.insert(plan.digest);
  }
  if (matches.size() != 1) {
    return absl::NotFoundError(
        absl::StrCat(matches.size(), " plans have a digest that starts with '", prefix, "'"));
  }
  KILN_RETURN_IF_ERROR(admin.RemovePlan(*matches.begin()));
  return Report{{"removed", Hash{matches.begin()->Hex()}}};
}

absl::StatusOr<Report> ImportRecordsCommand(AdminClient& admin, const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const absl::StatusOr<uint64_t> count = admin.ImportRecords(text);
  KILN_RETURN_IF_ERROR(Annotate(count.status(), "cannot import " + path));
  return Report{{"imported_records", Count(*count)}};
}

}  // namespace kiln
