#include "client/loading/backend_ranking.h"

#include <algorithm>
#include <utility>

#include "plan_format/protocol/wire.h"

namespace kiln {

BackendRanking::BackendRanking(RemoteSource& source, const ModelName& name,
                               const InferenceOptions& options)
    : source_(source),
      key_(name.ToString() + " " + CanonicalForm(options)),
      note_(source.cache().ReadNote<notes::Backends>(key_)) {}

void BackendRanking::SetUsualDevice(const GpuInfo& gpu) {
  if (UsualDevice() == gpu) return;
  note_.set_gpu_info(EncodeGpuInfo(gpu));
  Save();
}

void BackendRanking::Refresh(const PlanRequest& request) {
  const std::optional<GpuInfo> usual = UsualDevice();
  if (!usual) return;
  v1::GetRankingRequest asked;
  *asked.mutable_query() = ToWire(PlanQuery{request.model.digest(), *usual, request.options});
  absl::StatusOr<v1::Ranking> ranking =
      source_.connection().Ask<v1::Ranking>(asked, request.call.Impatient());
  if (!ranking.ok() || ranking->backends().empty()) return;
  *note_.mutable_ranking() = *std::move(ranking);
  Save();
}

std::vector<Backend> BackendRanking::Faster() const {
  const std::optional<GpuInfo> usual = UsualDevice();
  if (!usual) return {};
  std::vector<Backend> order = Order(usual->backend);
  order.erase(std::ranges::find(order, usual->backend), order.end());
  return order;
}

std::vector<Backend> BackendRanking::Slower() const {
  const std::optional<GpuInfo> usual = UsualDevice();
  if (!usual) return {};
  std::vector<Backend> order = Order(usual->backend);
  order.erase(order.begin(), std::ranges::find(order, usual->backend) + 1);
  return order;
}

std::optional<GpuInfo> BackendRanking::UsualDevice() const {
  absl::StatusOr<GpuInfo> gpu = DecodeGpuInfo(note_.gpu_info());
  return gpu.ok() ? std::optional(*std::move(gpu)) : std::nullopt;
}

std::vector<Backend> BackendRanking::Order(Backend usual) const {
  const auto& ranked = note_.ranking().backends();
  std::vector<Backend> order(kBackends.begin(), kBackends.end());
  std::ranges::stable_sort(order, {}, [&](Backend backend) {
    return std::pair(std::ranges::find(ranked, Name(backend)) - ranked.begin(), backend != usual);
  });
  return order;
}

void BackendRanking::Save() {
  source_.cache()
      .ChangeNote<notes::Backends>(key_, [&](notes::Backends& note) { note = note_; })
      .IgnoreError();
}

}  // namespace kiln
