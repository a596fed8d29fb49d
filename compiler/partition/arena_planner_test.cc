#include "compiler/partition/arena_planner.h"

#include <random>

#include "gtest/gtest.h"

namespace kiln {
namespace {

TEST(ArenaPlanner, LayersInSequenceTakeTurnsInTwoPlaces) {
  std::vector<Lifetime> lifetimes(200);
  for (int step = 0; step < 200; ++step) lifetimes[step] = {64, step, step + 1};
  EXPECT_EQ(PlanArena(lifetimes).size, 128);
}

TEST(ArenaPlanner, WhatLivesTogetherNeverOverlaps) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    std::vector<Lifetime> lifetimes(100);
    for (Lifetime& lifetime : lifetimes) {
      lifetime = {int64_t{16} * (1 + below(50)), below(300)};
      lifetime.last = lifetime.first + below(below(4) == 0 ? 200 : 5);
    }
    const auto [offsets, size] = PlanArena(lifetimes);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      const Lifetime& a = lifetimes[i];
      ASSERT_EQ(offsets[i] % 16, 0);
      ASSERT_LE(offsets[i] + a.size, size);
      for (size_t j = 0; j < i; ++j) {
        const Lifetime& b = lifetimes[j];
        ASSERT_TRUE(a.last < b.first || b.last < a.first || offsets[i] + a.size <= offsets[j] ||
                    offsets[j] + b.size <= offsets[i]);
      }
    }
  }
}

}  // namespace
}  // namespace kiln
