#include "client/remote_source.h"

#include <system_error>
#include <utility>

#include "client/connection.h"
#include "client/kept_files.h"
#include "client/plan_assembly.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// A plan can be evicted, replaced or found damaged between being named and being read.
constexpr int kMostDownloads = 4;

// Whether the server failed, rather than refused the request.
bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status) || absl::IsUnknown(status) ||
         absl::IsDataLoss(status) || absl::IsResourceExhausted(status);
}

class RemoteSource : public PlanSource {
 public:
  RemoteSource(std::unique_ptr<Connection> connection, std::string address, fs::path folder)
      : connection_(std::move(connection)),
        address_(std::move(address)),
        folder_(std::move(folder)) {}

  absl::StatusOr<std::vector<DeclaredInput>> DescribeInputs(const ModelRef& model) override {
    const fs::path path = folder_ / (Identify(model) + ".inputs");
    const std::optional<std::vector<DeclaredInput>> kept = ReadKeptInputs(path);
    if (kept && !model.name()) return *kept;

    absl::StatusOr<std::vector<DeclaredInput>> inputs = connection_->DescribeModel(model);
    if (kept && IsOutage(inputs.status())) return *kept;
    // GetPlan warns of a cache that cannot be written.
    if (inputs.ok() && kept != *inputs) KeepInputs(path, *inputs).IgnoreError();
    return inputs;
  }

  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) override {
    const Digest key = Digest::OfFields(
        {Identify(request.model), DeviceClass(request.gpu), CanonicalForm(request.options)});
    const fs::path path = folder_ / (key.Hex() + ".kplan");
    absl::StatusOr<FetchedPlan> plan = Fetch(request, path);
    if (!IsOutage(plan.status())) return plan;

    std::optional<std::string> kept = ReadKeptPlan(path);
    if (!kept) return plan;
    return FetchedPlan{.file = *std::move(kept),
                       .origin = PlanOrigin::kLocalCache,
                       .warning = Annotate(plan.status(), "using the cached plan")};
  }

  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanRequest& request) override {
    return connection_->StartTuning(request);
  }

 private:
  // A file is the same on any server; a name is not.
  std::string Identify(const ModelRef& model) const {
    const std::optional<ModelName>& name = model.name();
    return (name ? Digest::OfFields({address_, name->ToString()}) : model.digest()).Hex();
  }

  absl::StatusOr<FetchedPlan> Fetch(const PlanRequest& request, const fs::path& path) {
    std::string kept = ReadFile(path).value_or("");
    for (int attempt = 1;; ++attempt) {
      KILN_ASSIGN_OR_RETURN(const ServedPlan served, connection_->GetPlan(request));
      absl::StatusOr<FetchedPlan> plan =
          Digest::Of(kept) == served.manifest.digest
              ? FetchedPlan{.file = std::exchange(kept, {}), .origin = PlanOrigin::kLocalCache}
              : Download(served.manifest, kept, path);
      if (plan.ok() && served.compiled) plan->origin = PlanOrigin::kCompiled;
      if (!absl::IsNotFound(plan.status())) return plan;
      if (attempt == kMostDownloads) {
        return Annotate(absl::UnavailableError(plan.status().message()), address_);
      }
    }
  }

  // Replaces the file at `path`, whose contents are `kept`, only with a whole plan. An interrupted
  // download is left beside it for the next one to continue.
  absl::StatusOr<FetchedPlan> Download(const PlanManifest& manifest, std::string_view kept,
                                       const fs::path& path) {
    const fs::path unfinished = fs::path(path).replace_extension(".part");
    PlanAssembly assembly(manifest);
    assembly.Reuse(kept);
    assembly.Reuse(ReadFile(unfinished).value_or(""));

    std::string bytes;
    const absl::Status status =
        connection_->ReadSegments(manifest.digest, assembly.missing(), bytes);
    assembly.AddDownloaded(bytes);
    if (!status.ok()) {
      if (!bytes.empty()) KeepPlan(unfinished, assembly.unfinished_file()).IgnoreError();
      return status;
    }
    FetchedPlan plan{.origin = PlanOrigin::kServerCache, .downloaded_bytes = bytes.size()};
    KILN_ASSIGN_OR_RETURN(plan.file, std::move(assembly).Finish());
    KILN_RETURN_IF_ERROR(DecodePlan(plan.file).status());
    plan.warning = KeepPlan(path, plan.file);
    std::error_code ignored;
    fs::remove(unfinished, ignored);
    return plan;
  }

  std::unique_ptr<Connection> connection_;
  std::string address_;
  fs::path folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PlanSource>> OpenRemoteSource(const ServerOptions& server,
                                                             const fs::path& cache_dir) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Connection::Open(server));
  return std::make_unique<RemoteSource>(std::move(connection), server.address,
                                        cache_dir / "remote");
}

}  // namespace kiln
