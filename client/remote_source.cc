#include "client/remote_source.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/connection.h"
#include "client/kept_files.h"
#include "client/partial_download.h"
#include "client/plan_assembly.h"
#include "plan_format/support/cache_folder.h"
#include "plan_format/support/files.h"
#include "plan_format/support/shared_bytes.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// A plan can be evicted, replaced or found damaged between being named and being read.
constexpr int kMostDownloads = 4;
// The kept plans that are searched for segments. A model's earlier version is among the recent
// ones.
constexpr size_t kMostDonors = 16;

// Whether the server failed, rather than refused the request.
bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status) || absl::IsUnknown(status) ||
         absl::IsDataLoss(status) || absl::IsResourceExhausted(status) ||
         absl::IsDeadlineExceeded(status);
}

class CachingSource : public RemoteSource {
 public:
  CachingSource(std::unique_ptr<Connection> connection, std::string address, fs::path folder,
                uint64_t capacity)
      : connection_(std::move(connection)),
        address_(std::move(address)),
        folder_(std::move(folder)),
        capacity_(capacity) {}

  absl::StatusOr<std::vector<DeclaredInput>> DescribeInputs(const ModelRef& model) override {
    const fs::path path = folder_ / (Identify(model) + ".inputs");
    const std::optional<std::vector<DeclaredInput>> kept = ReadKeptInputs(path);
    MarkUsed(path);
    if (kept && !model.name()) return *kept;

    absl::StatusOr<std::vector<DeclaredInput>> inputs = connection_->DescribeModel(model);
    if (kept && IsOutage(inputs.status())) return *kept;
    // GetPlan warns of a cache that cannot be written.
    if (inputs.ok() && kept != *inputs) KeepInputs(path, *inputs).IgnoreError();
    return inputs;
  }

  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) override {
    KILN_RETURN_IF_ERROR(Validate(request.options.inference));
    absl::StatusOr<FetchedPlan> plan = FetchWithRetries(request);
    if (!IsOutage(plan.status())) return plan;
    std::optional<FetchedPlan> kept = GetKeptPlan(request);
    if (!kept) return plan;
    kept->warning = Annotate(plan.status(), "using the cached plan");
    return *std::move(kept);
  }

  std::optional<FetchedPlan> GetKeptPlan(const PlanRequest& request) override {
    std::optional<std::string> file = ReadKeptPlan(PathOf(request));
    if (!file) return std::nullopt;
    return FetchedPlan{.file = *std::move(file), .origin = PlanOrigin::kLocalCache};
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

  fs::path PathOf(const PlanRequest& request) const {
    const Digest key = Digest::OfFields(
        {Identify(request.model), DeviceClass(request.gpu), CanonicalForm(request.options)});
    return folder_ / (key.Hex() + ".kplan");
  }

  absl::StatusOr<FetchedPlan> FetchWithRetries(const PlanRequest& request) {
    // Progress is bytes beyond those of any earlier attempt, so it cannot go on for ever.
    uint64_t downloaded = 0;
    uint64_t furthest = 0;
    PlanRequest watched = request;
    watched.call.on_progress = [&](uint64_t done, uint64_t total) {
      furthest = std::max(furthest, done);
      if (request.call.on_progress) request.call.on_progress(done, total);
    };
    for (int failures = 0;;) {
      const uint64_t before = furthest;
      absl::StatusOr<FetchedPlan> plan = Fetch(watched, downloaded);
      if (plan.ok()) plan->downloaded_bytes = downloaded;
      if (!absl::IsUnavailable(plan.status())) return plan;
      failures = furthest > before ? 0 : failures + 1;
      if (failures >= request.call.attempts) return plan;
      KILN_RETURN_IF_ERROR(
          Annotate(request.call.Pause(failures), std::string(plan.status().message())));
    }
  }

  absl::StatusOr<FetchedPlan> Fetch(const PlanRequest& request, uint64_t& downloaded) {
    const fs::path path = PathOf(request);
    for (int attempt = 1;; ++attempt) {
      KILN_ASSIGN_OR_RETURN(const ServedPlan served, connection_->GetPlan(request));
      std::string kept = ReadFile(path).value_or("");
      absl::StatusOr<FetchedPlan> plan;
      if (Digest::Of(kept) == served.manifest.digest) {
        MarkUsed(path);
        plan = FetchedPlan{.file = std::move(kept), .origin = PlanOrigin::kLocalCache};
      } else {
        plan = Download(served.manifest, kept, request, downloaded);
        TrimCacheFolder(folder_, capacity_, {path});
      }
      if (plan.ok() && served.compiled) plan->origin = PlanOrigin::kCompiled;
      if (!absl::IsNotFound(plan.status())) return plan;
      if (attempt == kMostDownloads) {
        return Annotate(absl::UnavailableError(plan.status().message()), address_);
      }
    }
  }

  // Replaces the request's file, whose contents are `kept`, only with a whole plan.
  absl::StatusOr<FetchedPlan> Download(const PlanManifest& manifest, std::string_view kept,
                                       const PlanRequest& request, uint64_t& downloaded) {
    PlanAssembly assembly(manifest);
    assembly.Reuse(kept);
    std::vector<fs::path> donors = ListCacheFiles(folder_, ".kplan");
    donors.resize(std::min(donors.size(), kMostDonors));
    for (const fs::path& donor : donors) {
      if (const auto file = SharedBytes::Map(donor); file.ok()) assembly.Reuse(file->view());
    }
    // The second round is for what a power cut damaged in an unfinished download.
    for (int round = 0; round < 2 && !assembly.missing().empty(); ++round) {
      KILN_RETURN_IF_ERROR(DownloadMissing(manifest, request.call, assembly, downloaded));
    }
    FetchedPlan plan{.origin = PlanOrigin::kServerCache, .is_new = true};
    KILN_ASSIGN_OR_RETURN(plan.file, std::move(assembly).Finish());
    KILN_RETURN_IF_ERROR(DecodeIntactPlan(plan.file).status());
    plan.warning = KeepPlan(PathOf(request), plan.file);
    return plan;
  }

  absl::Status DownloadMissing(const PlanManifest& manifest, const CallOptions& call,
                               PlanAssembly& assembly, uint64_t& downloaded) {
    uint64_t total = 0;
    for (const uint32_t index : assembly.missing()) total += manifest.segments[index].size;
    const Digest name =
        Digest::OfFields({manifest.digest.Hex(), absl::StrJoin(assembly.missing(), ",")});
    PartialDownload part(folder_ / (name.Hex() + ".part"), total);
    const auto receive = [&](std::string_view piece) {
      if (piece.size() > total - part.bytes().size())
        return absl::DataLossError("the server sent more than was asked for");
      part.Append(piece);
      downloaded += piece.size();
      call.on_progress(part.bytes().size(), total);
      return absl::OkStatus();
    };
    const absl::Status status = connection_->ReadSegments(manifest.digest, assembly.missing(),
                                                          part.bytes().size(), call, receive);
    if (status.ok() || absl::IsDataLoss(status)) part.RemoveFile();
    if (status.ok()) assembly.AddDownloaded(part.bytes());
    return status;
  }

  std::unique_ptr<Connection> connection_;
  std::string address_;
  fs::path folder_;
  uint64_t capacity_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteSource>> OpenRemoteSource(const ServerOptions& server,
                                                               const fs::path& cache_dir,
                                                               uint64_t cache_bytes) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Connection::Open(server));
  return std::make_unique<CachingSource>(std::move(connection), server.address,
                                         cache_dir / "remote", cache_bytes);
}

}  // namespace kiln
