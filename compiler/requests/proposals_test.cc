#include "compiler/requests/proposals.h"

#include <cmath>

#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

TuningTask Task() { return {"key", "contract", 10, {"a", "b", "c", "d", "e"}}; }

std::vector<std::string> Proposed(const RecordsOfClass& records, uint32_t max_configs) {
  return ProposeKernel(Task(), records, max_configs).value_or(KernelProposal()).configs;
}

absl::StatusOr<TuningRecord> Choose(const std::vector<Measurement>& measurements) {
  return ChooseWinner(Task(), measurements);
}

TEST(ProposeKernelTest, ProposesAPrefixIfThatIsAChoice) {
  EXPECT_THAT(Proposed({}, 3), ElementsAre("a", "b", "c"));
  EXPECT_EQ(Proposed({}, 99).size(), 5);
  EXPECT_THAT(Proposed({}, 1), ElementsAre());
}

TEST(ProposeKernelTest, OnlyUntriedConfigsMeetTheRecordsWinner) {
  const RecordsOfClass records = {{"key", {"b", 1, 3}}};
  EXPECT_THAT(Proposed(records, 3), ElementsAre());
  EXPECT_THAT(Proposed(records, 5), ElementsAre("b", "d", "e"));
}

TEST(ProposeKernelTest, ARecordOfAnIllegalConfigCountsForNothing) {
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

TEST(ChooseWinnerTest, RefusesNonsense) {
  EXPECT_ERROR(Choose({{"z", "", 1}}), "'z' is not a config");
  EXPECT_ERROR(Choose({{"a", "", NAN}}), "is not a time");
  EXPECT_ERROR(Choose({{"a", "wrong"}}), "no config");
  EXPECT_ERROR(Choose({}), "no config");
}

}  // namespace
}  // namespace kiln
