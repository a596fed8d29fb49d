#include "compiler/tuning/tasks.h"

#include <cmath>

#include "compiler/tuning/launch_cost.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

TuningTask Task() { return {"key", "contract", 10, {"a", "b", "c", "d", "e"}}; }

std::vector<std::string> Proposed(const TuningRecords& records, uint32_t max_configs) {
  return ProposeConfigs(Task(), records, max_configs).value_or(TuningTask()).configs;
}

absl::StatusOr<TuningRecord> Choose(const std::vector<Measurement>& measurements) {
  return ChooseWinner(Task(), measurements);
}

TEST(ProposeConfigsTest, ProposesAPrefixIfThatIsAChoice) {
  EXPECT_THAT(Proposed({}, 3), ElementsAre("a", "b", "c"));
  EXPECT_EQ(Proposed({}, 99).size(), 5);
  EXPECT_THAT(Proposed({}, 1), ElementsAre());
}

TEST(ProposeConfigsTest, OnlyUntriedConfigsMeetTheRecordsWinner) {
  const TuningRecords records = {{"key", {"b", 1, 3}}};
  EXPECT_THAT(Proposed(records, 3), ElementsAre());
  EXPECT_THAT(Proposed(records, 5), ElementsAre("b", "d", "e"));
}

TEST(ProposeConfigsTest, ARecordOfAnIllegalConfigCountsForNothing) {
  EXPECT_THAT(Proposed({{"key", {"z", 1, 5}}}, 2), ElementsAre("a", "b"));
}

TEST(ChooseWinnerTest, TheFastestCorrectConfigWins) {
  EXPECT_EQ(*Choose({{"a", "", 9}, {"b", "", 5}, {"c", "", 6}, {"d", "wrong", 1}}),
            (TuningRecord{"b", 5, 4}));
}

TEST(ChooseWinnerTest, NoiseDoesNotUnseatTheConfigInUse) {
  EXPECT_EQ(Choose({{"a", "", 100}, {"b", "", 99}})->config, "a");
  EXPECT_EQ(Choose({{"a", "", 100}, {"b", "", 90}, {"c", "", 89.9}})->config, "c");
}

TEST(ChooseWinnerTest, AGainBelowTheClocksGrainIsNoise) {
  EXPECT_EQ(Choose({{"a", "", 2}, {"b", "", 1.93}})->config, "a");
}

TEST(ChooseWinnerTest, OfAboutEqualSpeedsTheQuickerBuildWins) {
  EXPECT_EQ(Choose({{"a", "", 100, 300}, {"b", "", 80, 900}, {"c", "", 81, 200}})->config, "c");
  EXPECT_EQ(Choose({{"a", "", 100, 300}, {"b", "", 70, 900}, {"c", "", 81, 200}})->config, "b");
}

TEST(ChooseWinnerTest, ALongBuildCancelsASmallGainButAShortOneIsNoGain) {
  EXPECT_EQ(Choose({{"a", "", 100, 100}, {"b", "", 97, 2000}})->config, "a");
  EXPECT_EQ(Choose({{"a", "", 100, 2000}, {"b", "", 100, 100}})->config, "a");
}

TEST(LaunchCostTest, IsWhatOneMoreLaunchAdds) {
  const auto conclude = [](double few_us, double many_us) {
    return ConcludeLaunchCost({{{"16 launches", "", few_us}, {"64 launches", "", many_us}}});
  };
  EXPECT_EQ(conclude(10 + 16 * 2.5, 10 + 64 * 2.5)->config, "2.5");
  EXPECT_EQ(conclude(50, 49)->config, "0.1");
  EXPECT_ERROR(conclude(50, NAN), "is not a time");
  EXPECT_ERROR(ConcludeLaunchCost({}), "both of its plans");
}

TEST(ChooseWinnerTest, RefusesNonsense) {
  EXPECT_ERROR(Choose({{"a", "", 1, -1}}), "is not a time");
  EXPECT_ERROR(Choose({{"z", "", 1}}), "'z' is not a config");
  EXPECT_ERROR(Choose({{"a", "", NAN}}), "is not a time");
  EXPECT_ERROR(Choose({{"a", "wrong"}}), "no config");
  EXPECT_ERROR(Choose({}), "no config");
}

}  // namespace
}  // namespace kiln
