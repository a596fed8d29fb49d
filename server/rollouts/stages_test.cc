#include "server/rollouts/stages.h"

#include <cmath>
#include <functional>
#include <random>

#include "plan_format/protocol/rollout.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

// What a device says of the new version, given its own latency. Nothing if it is silent.
using Word = std::function<std::optional<Vote>(int device, double latency_us)>;

v1::DeviceReport ReportOfVote(uint32_t version, const Vote& vote) {
  v1::DeviceReport report;
  report.set_version(version);
  report.set_loads(1);
  report.set_latency_us(vote.latency_us);
  if (vote.is_failing) report.add_failures();
  return report;
}

class StagesTest : public testing::Test {
 protected:
  // Each call is for other devices. An hour passes between looks, for two days at most.
  DriverProgress RollOut(int devices, const Word& word) {
    std::vector<DeviceHistory> histories;
    std::vector<double> latencies;
    for (int i = 0; i < devices; ++i) {
      histories.push_back({absl::StrCat(next_device_++)});
      latencies.push_back(1000 * Noise(0.2));
      *histories[i].history.add_reports() = ReportOfVote(1, {false, latencies[i] * Noise(0.15)});
    }
    DriverProgress progress;
    most_admitted_ = 0;
    for (int hour = 0; hour < 48 && progress.state == DriverState::kWaiting; ++hour) {
      for (int i = 0; i < devices; ++i) {
        DeviceHistory& device = histories[i];
        const bool has_it = PlaceInRollout("net:latest", 2, device.device_id) < progress.share;
        if (device.history.reports_size() > 1 || !(has_it || speaks_unasked_)) continue;
        if (const std::optional<Vote> vote = word(i, latencies[i] * Noise(0.15)))
          *device.history.add_reports() = ReportOfVote(2, *vote);
      }
      const Survey survey = TakeSurvey(rollout_, progress, histories);
      const absl::Time now = absl::UnixEpoch() + absl::Hours(hour);
      progress = NextStep(progress, survey, rollout_.rules, now).progress;
      most_admitted_ = std::max(most_admitted_, progress.admitted);
    }
    return progress;
  }

  int CountHeld(int rollouts, int devices, const Word& word) {
    int held = 0;
    for (int i = 0; i < rollouts; ++i) {
      const DriverState state = RollOut(devices, word).state;
      EXPECT_NE(state, DriverState::kWaiting);
      held += state == DriverState::kHeld;
    }
    return held;
  }

  double Noise(double spread) { return std::lognormal_distribution(0.0, spread)(random_); }

  static Word Slower(double times) {
    return [=](int, double latency_us) { return Vote{false, times * latency_us}; };
  }

  AutomaticRollout rollout_ = {
      {.release = "net", .tag = "latest"}, 1, 2, RolloutState::kRunning, CompleteRules({}).value()};
  std::mt19937 random_{1};
  int next_device_ = 0;
  uint32_t most_admitted_ = 0;
  bool speaks_unasked_ = false;
};

TEST_F(StagesTest, AVersionThatFailsOrIsTwiceAsSlowIsHeldBeforeOneInTwentyHasIt) {
  const Word fails = [](int, double) { return Vote{true}; };
  for (const Word& word : {fails, Slower(2)}) {
    for (int i = 0; i < 30; ++i) {
      EXPECT_EQ(RollOut(400, word).state, DriverState::kHeld);
      EXPECT_LT(most_admitted_, 20);
    }
  }
}

TEST_F(StagesTest, TheStatedShareOfLiarsNeitherHoldsAGoodVersionNorHidesABadOne) {
  speaks_unasked_ = true;
  const auto with_liars = [](const Word& truth, Vote lie) -> Word {
    return [=](int device, double latency_us) {
      return device % 50 == 0 ? lie : truth(device, latency_us);
    };
  };
  EXPECT_EQ(CountHeld(50, 200, with_liars(Slower(1), {true})), 0);
  EXPECT_EQ(CountHeld(50, 200, with_liars(Slower(1), {false, 1e8})), 0);
  EXPECT_EQ(CountHeld(20, 200, with_liars(Slower(2), {false, 1})), 20);
  const Word half_fail = [](int device, double latency_us) {
    return Vote{device % 2 == 1, latency_us};
  };
  EXPECT_EQ(CountHeld(20, 200, with_liars(half_fail, {false, 1000})), 20);
}

TEST_F(StagesTest, OnlyDevicesThatWereOfferedTheVersionHaveASay) {
  std::vector<DeviceHistory> histories(100);
  for (int i = 0; i < 100; ++i) {
    histories[i].device_id = absl::StrCat(i);
    *histories[i].history.add_reports() = ReportOfVote(2, {true});
  }
  EXPECT_EQ(TakeSurvey(rollout_, {}, histories).judgement.evidence.new_failing(), 0);
  EXPECT_EQ(TakeSurvey(rollout_, {.share = kWholeShare}, histories).judgement.finding,
            Finding::kWorse);
}

TEST_F(StagesTest, DevicesOfTheFirstLibraryTakeNoPlaceInAStage) {
  std::vector<DeviceHistory> histories(100);
  for (int i = 0; i < 100; ++i) {
    histories[i].device_id = absl::StrCat(i);
    *histories[i].history.add_reports() = ReportOfVote(1, {false, 100});
    if (i >= 30) histories[i].history.mutable_reports(0)->clear_loads();
  }
  EXPECT_EQ(TakeSurvey(rollout_, {}, histories).places.size(), 30);
}

TEST_F(StagesTest, SilenceNeverAdvancesARollout) {
  const DriverProgress progress = RollOut(1000, [](int, double) { return std::nullopt; });
  EXPECT_EQ(progress.state, DriverState::kWaiting);
  EXPECT_EQ(most_admitted_, 30);
}

TEST_F(StagesTest, ASuspectVersionDoesNotSpreadWhileItsDevicesAreLate) {
  int words = 0;
  const DriverProgress progress = RollOut(250, [&](int, double latency_us) {
    return ++words <= 5 ? std::optional(Vote{false, 2 * latency_us}) : std::nullopt;
  });
  EXPECT_EQ(progress.state, DriverState::kWaiting);
  EXPECT_EQ(most_admitted_, 8);
}

TEST_F(StagesTest, AStageLastsItsTime) {
  rollout_.rules.set_stage_seconds(30 * 3600);
  const DriverProgress progress = RollOut(1000, Slower(1));
  EXPECT_EQ(progress.stage, 2);
  EXPECT_EQ(progress.admitted, 200);
}

TEST_F(StagesTest, TheThresholdsAreTheAdmins) {
  rollout_.rules.set_max_slowdown(3);
  EXPECT_EQ(RollOut(400, Slower(2)).state, DriverState::kPassed);
  const Word some_fail = [](int device, double latency_us) {
    return Vote{device % 4 == 0, latency_us};
  };
  EXPECT_EQ(RollOut(1000, some_fail).state, DriverState::kHeld);
  rollout_.rules.set_max_failures(40);
  EXPECT_EQ(RollOut(1000, some_fail).state, DriverState::kPassed);
}

TEST_F(StagesTest, ADriverWithTooFewDevicesIsNotJudged) {
  EXPECT_EQ(RollOut(15, Slower(1)).state, DriverState::kSmall);
  EXPECT_EQ(most_admitted_, 0);
}

TEST_F(StagesTest, FailuresThatTheOldVersionHadTooHoldNothing) {
  Votes votes;
  for (int i = 0; i < 200; ++i) {
    votes.old_version.push_back({i % 2 == 0});
    votes.new_version.push_back({i % 2 == 1});
  }
  EXPECT_EQ(JudgeVotes(votes, rollout_.rules).finding, Finding::kFine);
}

TEST_F(StagesTest, TheWorstMemberDecides) {
  std::vector<DeviceHistory> histories;
  for (int i = 0; i < 20; ++i) {
    for (const char* member : {"a", "b", "c"}) {
      histories.push_back({absl::StrCat(i), member});
      *histories.back().history.add_reports() = ReportOfVote(2, {member[0] == 'b'});
    }
  }
  const Survey survey = TakeSurvey(rollout_, {.share = kWholeShare}, histories);
  EXPECT_EQ(survey.places.size(), 20);
  EXPECT_EQ(survey.judgement.finding, Finding::kWorse);
  EXPECT_EQ(survey.judgement.evidence.member(), "b");
}

}  // namespace
}  // namespace kiln
