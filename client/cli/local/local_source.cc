#include "client/cli/local/local_source.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "client/cache/device_cache.h"
#include "client/cli/local/folder.h"
#include "client/cli/local/record_files.h"
#include "compiler/tuning/request.h"
#include "compiler/tuning/self_check.h"
#include "compiler/tuning/session.h"
#include "plan_format/support/cache_folder.h"
#include "plan_format/support/file_lock.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A plan that is missing, damaged or of another version reads as nothing.
std::optional<std::string> ReadKeptPlan(const std::filesystem::path& path) {
  absl::StatusOr<std::string> file = ReadFile(path);
  if (!file.ok() || !DecodePlan(*file).ok()) return std::nullopt;
  MarkUsed(path);
  return *std::move(file);
}

absl::Status KeepPlan(const std::filesystem::path& path, std::string_view file) {
  return Annotate(WriteFileAtomically(path, file, Sync::kNo), "the plan was not kept");
}

// A damaged check would refuse a right plan, so the file starts with its digest.
std::string Sealed(const std::string& check) { return Digest::Of(check).Hex() + check; }

std::optional<std::string> ReadKeptCheck(const std::filesystem::path& path) {
  const std::string file = ReadFile(path).value_or("");
  std::string check = file.substr(std::min(file.size(), 2 * sizeof(Digest)));
  if (Sealed(check) != file) return std::nullopt;
  MarkUsed(path);
  return check;
}

// A new compiler never runs an earlier one's plans.
Digest LocalKey(const PlanQuery& query) {
  return Digest::OfFields({RequestKey(query).Hex(), kCompilerVersion});
}

class LocalTuningStore : public TuningStore {
 public:
  LocalTuningStore(LocalFolder folder, const PlanQuery& query)
      : folder_(std::move(folder)),
        request_(LocalKey(query)),
        device_class_(DeviceClass(query.gpu)) {}

  absl::StatusOr<TuningRecords> GetRecords() override {
    KILN_ASSIGN_OR_RETURN(const auto lines, ReadRecordsUnder(folder_.Records() / device_class_));
    TuningRecords records;
    for (const RecordLine& line : lines) records[line.key] = line.record;
    return records;
  }
  absl::Status PutRecords(const TuningRecords& records) override {
    for (const auto& [key, record] : records)
      KILN_RETURN_IF_ERROR(WriteRecord(folder_, {device_class_, key, record}));
    return absl::OkStatus();
  }

  // A lock leaves no trace of a holder that died, so parts of work need none.
  absl::StatusOr<Grant> Claim(const std::string& work) override {
    const std::string whole = work.substr(0, work.find('/'));
    if (claim_ && whole == claimed_) return Grant{.is_granted = true};
    claim_.reset();
    claimed_ = whole;
    const Digest name = whole == kWholePlan ? request_ : Digest::OfFields({device_class_, whole});
    KILN_ASSIGN_OR_RETURN(claim_, FileLock::TryAcquire(folder_.Lock(name)));
    return Grant{.is_granted = claim_ != nullptr};
  }

  absl::StatusOr<bool> IsWrong(const Digest& plan) override {
    std::error_code ignored;
    return std::filesystem::exists(folder_.WrongMark(plan), ignored);
  }
  absl::Status MarkWrong(const Digest& plan) override {
    return WriteFileAtomically(folder_.WrongMark(plan), "");
  }

  absl::StatusOr<bool> IsCurrent(const Digest& plan) override { return CurrentPlan() == plan; }
  absl::StatusOr<bool> Promote(const Digest& current, const BuiltPlan& plan) override {
    if (CurrentPlan().value_or(current) != current) return false;
    KILN_RETURN_IF_ERROR(KeepPlan(folder_.Plan(request_), plan.file));
    return true;
  }

 private:
  std::optional<Digest> CurrentPlan() const {
    const std::optional<std::string> file = ReadKeptPlan(folder_.Plan(request_));
    return file ? std::optional(Digest::Of(*file)) : std::nullopt;
  }

  LocalFolder folder_;
  Digest request_;
  std::string device_class_;
  std::string claimed_;
  std::unique_ptr<FileLock> claim_;
};

absl::StatusOr<PlanQuery> ToQuery(const PlanRequest& request) {
  if (!request.model.is_file())
    return absl::InvalidArgumentError("only a server knows published models");
  KILN_RETURN_IF_ERROR(Validate(request.gpu));
  KILN_RETURN_IF_ERROR(Validate(request.options.inference));
  return request.query();
}

absl::StatusOr<std::unique_ptr<RequestCompiler>> CompilerFor(const PlanRequest& request) {
  const auto model = std::make_shared<const ModelRef>(request.model);
  return NewRequestCompiler({model, &model->contents()}, request.query());
}

absl::StatusOr<std::string> CheckKernels(const LocalFolder& folder, const PlanRequest& request,
                                         FetchedPlan& plan) {
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<RequestCompiler> compiler, CompilerFor(request));
  LocalTuningStore store(folder, request.query());
  KILN_ASSIGN_OR_RETURN(BuiltPlan now, BuildFirstPlan(*compiler, store));
  if (now.file != plan.file) {
    if (compiler->BuildPlan({}).value_or("") == plan.file) return compiler->BuildCheck({});
    plan.file = std::move(now.file);
    plan.digest = Digest::Of(plan.file);
    plan.warning.Update(KeepPlan(folder.Plan(LocalKey(request.query())), plan.file));
  }
  return compiler->BuildCheck(now.records);
}

class LocalSource : public PlanSource {
 public:
  explicit LocalSource(const std::filesystem::path& cache_dir) : folder_(cache_dir) {}

  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) override {
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, ToQuery(request));
    const std::filesystem::path path = folder_.Plan(LocalKey(query));
    if (std::optional<std::string> kept = ReadKeptPlan(path)) {
      return FetchedPlan{.file = *std::move(kept), .origin = PlanOrigin::kLocalCache};
    }
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<RequestCompiler> compiler, CompilerFor(request));
    LocalTuningStore store(folder_, query);
    KILN_ASSIGN_OR_RETURN(BuiltPlan built, BuildFirstPlan(*compiler, store));
    FetchedPlan plan{
        .file = std::move(built.file), .origin = PlanOrigin::kCompiled, .is_new = true};
    plan.warning = KeepPlan(path, plan.file);
    TrimCacheFolder(folder_.Plans(), kDefaultCacheBytes, {path});
    return plan;
  }

  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanRequest& request) override {
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, ToQuery(request));
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<RequestCompiler> compiler, CompilerFor(request));
    return NewTuningSession(std::move(compiler),
                            std::make_unique<LocalTuningStore>(folder_, query));
  }

 private:
  LocalFolder folder_;
};

}  // namespace

std::unique_ptr<PlanSource> OpenLocalSource(const std::filesystem::path& cache_dir) {
  return std::make_unique<LocalSource>(cache_dir);
}

absl::Status AddLocalCheck(const std::filesystem::path& cache_dir, const PlanRequest& request,
                           FetchedPlan& plan) {
  const LocalFolder folder(cache_dir);
  plan.digest = Digest::Of(plan.file);
  if (std::optional<std::string> kept = ReadKeptCheck(folder.Check(plan.digest))) {
    plan.self_check = *std::move(kept);
    return absl::OkStatus();
  }
  const std::string& model = request.model.contents();
  KILN_ASSIGN_OR_RETURN(const bool is_whole, CanInterpretWhole(model, request.options));
  KILN_ASSIGN_OR_RETURN(plan.self_check, is_whole ? ComputeSelfCheck(model, request.options)
                                                  : CheckKernels(folder, request, plan));
  plan.warning.Update(
      Annotate(WriteFileAtomically(folder.Check(plan.digest), Sealed(plan.self_check), Sync::kNo),
               "the self-check was not kept"));
  return absl::OkStatus();
}

}  // namespace kiln
