#include "compiler/kernels/config.h"

#include "gtest/gtest.h"

namespace kiln {
namespace {

// Tuning records hold these texts, so their meaning must never change.
TEST(Config, ReadsWhatRecordsHold) {
  const std::optional<Config> chain = ParseConfig("t512-g1x7x14-k8m2n1-k1m4n2w");
  ASSERT_TRUE(chain.has_value());
  EXPECT_EQ(chain->threads, 512);
  EXPECT_EQ(chain->grid, (PatchGrid{1, 7, 14}));
  EXPECT_EQ(chain->tiles, (std::vector<Tile>{{8, 2, 1}, {1, 4, 2, true}}));
  EXPECT_EQ(ToString({.threads = 128, .tiles = {{4, 2, 1}}}), "t128-k4m2n1");
}

TEST(Config, RefusesAnyOtherText) {
  for (const char* text : {"", "t", "k1m1n1", "t64-k1m1", "t64-k1m1n1-", "t064-k1m1n1",
                           "t64-g1x1x1-k1m1n1", "t99999999999-k1m1n1", "chains 0-2"}) {
    EXPECT_FALSE(ParseConfig(text).has_value()) << text;
  }
}

}  // namespace
}  // namespace kiln
