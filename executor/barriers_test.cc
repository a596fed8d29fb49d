#include "executor/runtime/barriers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln {
namespace {

using testing::ElementsAre;

std::vector<bool> Barriers(const std::vector<GPUOperation>& operations) {
  return FindBarriers(operations);
}

constexpr Region kLow{0, 0, 32};
constexpr Region kMiddle{0, 16, 32};
constexpr Region kHigh{0, 32, 32};
constexpr Region kElsewhere{1, 0, 32};
constexpr Region kEmpty{0, 16, 0};

TEST(BarriersTest, EveryKindOfConflictNeedsABarrier) {
  EXPECT_THAT(Barriers({{.writes = {kLow}}, {.reads = {kMiddle}}}), ElementsAre(false, true));
  EXPECT_THAT(Barriers({{.reads = {kLow}}, {.writes = {kMiddle}}}), ElementsAre(false, true));
  EXPECT_THAT(Barriers({{.writes = {kLow}}, {.writes = {kMiddle}}}), ElementsAre(false, true));
}

TEST(BarriersTest, IndependentOperationsNeedNone) {
  EXPECT_THAT(Barriers({{.reads = {kLow}}, {.reads = {kLow}}}), ElementsAre(false, false));
  EXPECT_THAT(Barriers({{.writes = {kLow}}, {.writes = {kHigh, kElsewhere, kEmpty}}}),
              ElementsAre(false, false));
}

TEST(BarriersTest, LooksBackAsFarAsTheLastBarrier) {
  EXPECT_THAT(Barriers({{.writes = {kLow}},
                        {.writes = {kElsewhere}},
                        {.reads = {kLow}, .writes = {kHigh}},
                        {.reads = {kElsewhere}},
                        {.reads = {kHigh}}}),
              ElementsAre(false, false, true, false, true));
}

}  // namespace
}  // namespace kiln
