#include "client/fetch/plan_download.h"

#include <algorithm>

namespace kiln {
namespace {

// Tells CallOptions::on_head of the head as soon as it has come, if the download starts with it and
// goes on after it.
class HeadWatcher {
 public:
  HeadWatcher(const PlanManifest& manifest, const Pack& pack, uint64_t skipped,
              const CallOptions& call)
      : wanted_(manifest.segments[0]), call_(call) {
    is_watching_ =
        call.on_head && skipped == 0 && pack.ranges[0].offset == 0 && pack.size() > wanted_.size;
  }

  void Add(std::string_view piece) {
    if (!is_watching_) return;
    head_ += piece.substr(0, wanted_.size - head_.size());
    is_watching_ = head_.size() < wanted_.size;
    if (!is_watching_ && Digest::Of(head_) == wanted_.digest) call_.on_head(std::move(head_));
  }

 private:
  const FileSegment& wanted_;
  const CallOptions& call_;
  bool is_watching_;
  std::string head_;
};

absl::Status DownloadRest(const Connection& connection, const PlanManifest& plan, const Pack& pack,
                          const CallOptions& call, PartialDownload& part, uint64_t& downloaded) {
  const uint64_t total = pack.size();
  if (part.size() == total) return absl::OkStatus();
  HeadWatcher head(plan, pack, part.size(), call);
  return connection.Download(
      RequestForPack(plan.digest, pack, part.size()), call, [&](std::string_view piece) {
        if (piece.size() > total - part.size())
          return absl::DataLossError("the server sent more than was asked for");
        KILN_RETURN_IF_ERROR(part.Append(piece));
        head.Add(piece);
        downloaded += piece.size();
        if (call.on_progress) call.on_progress(part.size(), total);
        return absl::OkStatus();
      });
}

}  // namespace

v1::ReadFileRequest RequestForPack(const Digest& plan, const Pack& pack, uint64_t skip) {
  v1::ReadFileRequest request;
  request.set_file(plan.Hex());
  request.set_accept_zstd(true);
  for (const auto [offset, size] : pack.ranges) {
    const uint64_t skipped = std::min(skip, size);
    skip -= skipped;
    if (skipped == size) continue;
    v1::Range& range = *request.add_ranges();
    range.set_offset(offset + skipped);
    range.set_size(size - skipped);
  }
  return request;
}

absl::StatusOr<DownloadedPlan> DownloadPlan(const Connection& connection, FileCache& cache,
                                            const PlanManifest& manifest, const CallOptions& call,
                                            uint64_t& downloaded) {
  PlanAssembly assembly = cache.StartAssembly(manifest);
  const Pack pack = assembly.Missing();
  DownloadedPlan plan;
  // The second round is for what a power cut damaged in an unfinished download, or a bucket did.
  for (int round = 0; round < 2 && !assembly.Missing().segments.empty(); ++round) {
    if (round > 0) connection.DistrustCopies();
    PartialDownload part = cache.StartDownload(pack);
    const absl::Status status = DownloadRest(connection, manifest, pack, call, part, downloaded);
    if (absl::IsDataLoss(status)) part.Remove();
    KILN_RETURN_IF_ERROR(status);
    KILN_ASSIGN_OR_RETURN(const SharedBytes bytes, part.Finish());
    if (assembly.AddDownloaded(bytes)) plan.keeping = cache.KeepDownload(pack, part);
    part.Remove();
  }
  KILN_ASSIGN_OR_RETURN(plan.file, assembly.Finish());
  KILN_RETURN_IF_ERROR(plan.file.Decode().status());
  if (plan.keeping.ok()) plan.keeping = cache.KeepPlan(assembly);
  return plan;
}

}  // namespace kiln
