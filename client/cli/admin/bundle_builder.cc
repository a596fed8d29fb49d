#include "client/cli/admin/bundle_builder.h"

#include <algorithm>

#include "client/fetch/plan_download.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/files.h"
#include "plan_format/support/output_file.h"

namespace kiln {

absl::Status BundleBuilder::AddFile(const std::string& digest) {
  if (digest.empty() || files_.contains(digest)) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(std::string file, server_.ReadFile(digest));
  files_[digest] = SharedBytes(std::move(file));
  return absl::OkStatus();
}

absl::Status BundleBuilder::AddPlan(const v1::Offer& offer) {
  if (files_.contains(offer.plan()) ||
      std::ranges::count(index_.layouts(), offer.plan(), &notes::PlanLayout::plan) > 0)
    return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const PlanManifest manifest, FromWire(offer));
  PlanAssembly assembly(manifest);
  for (const Donor& donor : donors_) assembly.Reuse(donor, Sharing::kPoint);
  const Pack pack = assembly.Missing();
  KILN_ASSIGN_OR_RETURN(const SharedBytes bytes,
                        Spool(TemporaryFolder(), [&](const ByteSink& sink) {
                          return server_.Download(RequestForPack(manifest.digest, pack), {}, sink);
                        }));
  assembly.AddDownloaded(bytes);
  KILN_RETURN_IF_ERROR(assembly.Finish().status());
  files_[pack.name] = bytes;
  donors_.push_back({pack.name, bytes, assembly.ContentsOf(pack)});
  if (const std::optional<notes::PlanLayout> layout = assembly.Layout())
    *index_.add_layouts() = *layout;
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> BundleBuilder::Save(const std::filesystem::path& path) const {
  uint64_t size = 0;
  KILN_RETURN_IF_ERROR(WriteOutputFile(path, [&](const ByteSink& sink) {
    return Bundle::Write(index_, files_, [&](std::string_view piece) {
      size += piece.size();
      return sink(piece);
    });
  }));
  return size;
}

}  // namespace kiln
