#include "client/fetch/plan_download.h"

#include "absl/strings/str_join.h"
#include "client/cache/partial_download.h"
#include "client/cache/plan_assembly.h"

namespace kiln {
namespace {

v1::ReadFileRequest RequestFor(const Digest& plan, const std::vector<ByteRange>& ranges,
                               uint64_t skip) {
  v1::ReadFileRequest request;
  request.set_file(plan.Hex());
  request.set_accept_zstd(true);
  for (const auto [offset, size] : ranges) {
    const uint64_t skipped = std::min(skip, size);
    skip -= skipped;
    if (skipped == size) continue;
    v1::Range& range = *request.add_ranges();
    range.set_offset(offset + skipped);
    range.set_size(size - skipped);
  }
  return request;
}

absl::Status DownloadMissing(const Connection& connection, const DeviceCache& cache,
                             const Digest& plan, const CallOptions& call, PlanAssembly& assembly,
                             uint64_t& downloaded) {
  const std::vector<ByteRange> ranges = assembly.MissingRanges();
  uint64_t total = 0;
  for (const ByteRange& range : ranges) total += range.size;
  PartialDownload part(
      cache.PartialPath(Digest::OfFields({plan.Hex(), absl::StrJoin(assembly.missing(), ",")})),
      total);
  const auto receive = [&](std::string_view piece) {
    if (piece.size() > total - part.bytes().size())
      return absl::DataLossError("the server sent more than was asked for");
    part.Append(piece);
    downloaded += piece.size();
    if (call.on_progress) call.on_progress(part.bytes().size(), total);
    return absl::OkStatus();
  };
  absl::Status status;
  if (part.bytes().size() < total)
    status = connection.Download(RequestFor(plan, ranges, part.bytes().size()), call, receive);
  if (status.ok() || absl::IsDataLoss(status)) part.RemoveFile();
  if (status.ok()) assembly.AddDownloaded(part.bytes());
  return status;
}

}  // namespace

absl::StatusOr<std::string> DownloadPlan(const Connection& connection, const DeviceCache& cache,
                                         const PlanManifest& manifest, const CallOptions& call,
                                         uint64_t& downloaded) {
  PlanAssembly assembly(manifest);
  cache.ForEachDonor(manifest.digest.Hex(), [&](std::string_view donor) { assembly.Reuse(donor); });
  // The second round is for what a power cut damaged in an unfinished download.
  for (int round = 0; round < 2 && !assembly.missing().empty(); ++round) {
    KILN_RETURN_IF_ERROR(
        DownloadMissing(connection, cache, manifest.digest, call, assembly, downloaded));
  }
  KILN_ASSIGN_OR_RETURN(std::string file, std::move(assembly).Finish());
  KILN_RETURN_IF_ERROR(DecodeIntactPlan(file).status());
  return file;
}

}  // namespace kiln
