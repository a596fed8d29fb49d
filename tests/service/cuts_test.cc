#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/compiler.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

constexpr int kPairs = 3;

Compilation Prepare(uint32_t seed = 0, int64_t channels = 8) {
  const std::string model = SmallModel(seed, channels, kPairs);
  return Compilation::Create(SharedBytes(model), RequestFor(model).gpu, {}).value();
}

class CutsTest : public testing::Test {
 protected:
  std::string Build(const TuningRecords& records) const {
    return compilation_.BuildPlan(records).value();
  }
  size_t Launches(const TuningRecords& records) const {
    return DecodePlan(Build(records)).value().operations.size();
  }

  const Compilation compilation_ = Prepare();
  const std::string key_ = compilation_.CutsKey();
};

TEST_F(CutsTest, DearerLaunchesGiveFewer) {
  EXPECT_LT(Launches({{kLaunchCostKey, {"1000"}}}), Launches({{kLaunchCostKey, {"0.1"}}}));
}

TEST_F(CutsTest, RecordedCutsOverrideTheLaunchCost) {
  EXPECT_EQ(Launches({{kLaunchCostKey, {"1000"}}, {key_, {"chains"}}}), 2 * kPairs);
  EXPECT_EQ(Launches({{kLaunchCostKey, {"0.1"}}, {key_, {"chains 0-1 2-4"}}}), 3);
  EXPECT_EQ(compilation_.KernelTasks({{key_, {"chains 0-1 2-4"}}}).size(), 3);
}

TEST_F(CutsTest, TheKeyFollowsStructureAndNotWeights) {
  EXPECT_EQ(Prepare(1).CutsKey(), key_);
  EXPECT_NE(Prepare(0, 12).CutsKey(), key_);
}

TEST_F(CutsTest, ProposedCutsAreDistinctAndStartWithThoseInUse) {
  TuningRecords records = {{kLaunchCostKey, {"0.1"}}};
  const std::string in_use = Build(records);
  const std::vector<std::string> configs = compilation_.CutsTask(records).configs;
  ASSERT_GT(configs.size(), 1);
  std::set<std::string> plans;
  for (const std::string& config : configs) {
    records[key_] = {config};
    EXPECT_EQ(Build(records) == in_use, plans.empty());
    EXPECT_TRUE(Build(records) == Prepare().BuildPlan(records).value());
    plans.insert(Build(records));
  }
  EXPECT_EQ(plans.size(), configs.size());
}

TEST_F(CutsTest, RecordsThatMakeNoSenseAreIgnored) {
  for (const char* text : {"", "nan", "inf", "-1", "0", "chains 1-0", "chains 0-6",
                           "chains 0-2 2-3", "chains -1-2", "chains 0-99999999999", "links 0-1"}) {
    EXPECT_TRUE(Build({{kLaunchCostKey, {text}}, {key_, {text}}}) == Build({})) << text;
  }
}

TEST_F(CutsTest, AnyChainWithinTheModelGivesAPlan) {
  for (int last = 1; last < 2 * kPairs; ++last) {
    for (int first = 0; first < last; ++first) {
      EXPECT_OK(compilation_.BuildPlan({{key_, {absl::StrCat("chains ", first, "-", last)}}}));
    }
  }
}

}  // namespace
}  // namespace kiln
