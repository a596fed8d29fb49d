#include "server/catalog/kernels.h"

#include <algorithm>

#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/drivers.h"
#include "server/catalog/offers.h"
#include "server/catalog/pages.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

constexpr size_t kMostListedNodes = 8;

absl::StatusOr<Plan> ReadPlanHead(FileStore& files, const Digest& plan, uint64_t size) {
  KILN_ASSIGN_OR_RETURN(const auto file, files.Find(plan));
  std::string head;
  for (uint64_t offset = 0; offset < size; offset += kBlockBytes) {
    KILN_ASSIGN_OR_RETURN(const SharedBytes block, files.ReadBlock(*file, offset));
    head += block.view().substr(0, size - offset);
  }
  return DecodePlanHead(head);
}

// Kernels that share a launch were each measured alone, so theirs is the sum. 0 unless all were.
double MeasuredTime(Sql& sql, const std::string& device_class, const GPUOperation& operation) {
  double time_us = 0;
  for (const std::string& key : operation.tuning_keys) {
    const auto record =
        sql.Row("SELECT time_us FROM tuning_records WHERE device_class = $1 AND key = $2",
                device_class, ShortText(key));
    if (!record) return 0;
    time_us += record->Real(0);
  }
  return time_us;
}

}  // namespace

absl::StatusOr<v1::Kernels> ListKernels(Database& database, FileStore& files,
                                        const v1::ListKernelsRequest& request) {
  KILN_ASSIGN_OR_RETURN(const int64_t first, PageNumber(request.page()));
  Digest digest;
  KILN_ASSIGN_OR_RETURN(const uint64_t head_size,
                        database.Read([&](Sql& sql) -> absl::StatusOr<uint64_t> {
                          KILN_ASSIGN_OR_RETURN(digest, FindPlanByPrefix(sql, request.plan()));
                          const std::optional<v1::Offer> manifest = ReadManifest(sql, digest);
                          if (!manifest || manifest->segments().empty())
                            return absl::NotFoundError("the plan is damaged");
                          return manifest->segments(0).size();
                        }));
  KILN_ASSIGN_OR_RETURN(const Plan plan, ReadPlanHead(files, digest, head_size));
  return database.Read([&](Sql& sql) {
    const auto asked = sql.Row("SELECT device_class FROM requests WHERE plan = $1 LIMIT 1", digest);
    v1::Kernels list;
    list.set_digest(digest.Hex());
    for (int64_t i = first; i < std::ssize(plan.operations); ++i) {
      if (i - first == kShortPage) {
        list.set_next_page(absl::StrCat(i));
        break;
      }
      const GPUOperation& operation = plan.operations[i];
      v1::KernelLaunch& launch = *list.add_kernels();
      launch.set_index(i);
      launch.set_description(ShortText(operation.description));
      for (size_t node = 0; node < std::min(operation.nodes.size(), kMostListedNodes); ++node)
        launch.add_nodes(ShortText(operation.nodes[node]));
      launch.set_flops(operation.flops);
      launch.set_moved_bytes(operation.bytes);
      if (asked) launch.set_time_us(MeasuredTime(sql, asked->Text(0), operation));
    }
    return list;
  });
}

}  // namespace kiln
