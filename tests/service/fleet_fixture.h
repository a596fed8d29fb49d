#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/loading/plan_loader.h"
#include "tests/service/fixture.h"

namespace kiln {

// An app on the device "board", whose driver is imagined.
class FleetTest : public ServiceTest {
 protected:
  void Release(uint32_t seed, const std::string& more = "") {
    ASSERT_OK(Publish("net", SmallModel(seed), more));
    FetchChecked("elsewhere", RequestFor(SmallModel(seed)));
  }

  void ReleasePair(uint32_t seed) {
    const std::string second = SmallModel(seed + 1);
    ASSERT_OK(admin_.UploadFile("model", second));
    ASSERT_OK(Publish(
        "net", SmallModel(seed),
        "members { name: 'a' } members { name: 'b' model: '" + Digest::Of(second).Hex() + "' }"));
    for (const uint32_t each : {seed, seed + 1})
      FetchChecked("elsewhere", RequestFor(SmallModel(each)));
  }

  // The app starts again.
  void Boot(LoaderOptions options = {}) {
    loader_ = std::make_unique<PlanLoader>(Client("board"), options);
  }

  absl::StatusOr<LoadedPlan> TryLoad(const std::string& name = "net",
                                     Freshness freshness = Freshness::kKeptFirst) {
    request_.model = *ModelRef::FromName(name);
    auto loaded = loader_->Load(
        request_, freshness, [&](const PlanFile& file, std::string_view check, std::string_view) {
          checks_ += check.empty() ? 0 : 1;
          if (!check.empty()) checks_run_.emplace_back(check);
          if (dies_) throw std::runtime_error("the process dies here");
          return !check.empty() && is_wrong_(file.Decode().value())
                     ? absl::DataLossError("output 0 is wrong")
                     : absl::OkStatus();
        });
    loader_->refresher().Await(absl::InfiniteDuration()).IgnoreError();
    return loaded;
  }
  LoadedPlan Load(const std::string& name = "net", Freshness freshness = Freshness::kKeptFirst) {
    return TryLoad(name, freshness).value();
  }
  LoadedPlan BootAndLoad() {
    Boot();
    return Load();
  }

  static bool IsTuned(const Plan& plan) { return !IsConservative(plan.target); }

  std::unique_ptr<PlanLoader> loader_;
  std::function<bool(const Plan&)> is_wrong_ = [](const Plan&) { return false; };
  bool dies_ = false;
  int checks_ = 0;
  std::vector<std::string> checks_run_;
  const ModelName net_ = *ModelName::Parse("net");
};

}  // namespace kiln
