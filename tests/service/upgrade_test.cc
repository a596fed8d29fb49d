// What a server offers once its compiler is newer than the plans and checks in its catalog.
#include "compiler/compiler.h"
#include "plan_format/protocol/wire.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

constexpr char kEarlierCheck[] = "the earlier compiler's check";

class UpgradeTest : public ServiceTest {
 protected:
  // The earlier compiler has a plan and a check for the request, and a tuner has proven that plan.
  void SetUp() override {
    StartServer();
    ASSERT_OK(Publish("net", model_));
    present_ = FetchChecked("elsewhere", request_);
    Plan plan = present_.file.Decode().value();
    plan.compiler_version = "1";
    const std::string file = EncodePlan(plan);
    earlier_ = Digest::Of(file);
    ASSERT_OK(admin_.UploadFile("plan", file));
    ASSERT_OK(admin_.UploadFile("check", kEarlierCheck));
    ASSERT_OK(Database(Catalog()).Change([&](Sql& sql) {
      sql.Run("UPDATE checks SET key = '1-key', file = $1", Digest::Of(kEarlierCheck));
      sql.Run("UPDATE requests SET plan = $1, compiler = '1', check_key = '1-key', settled = 1",
              earlier_);
    }));
    StartServer();
  }

  void ReportProof(const std::string& failure) {
    v1::ReportProofRequest proof;
    *proof.mutable_query() = ToWire(request_.query());
    proof.set_plan(present_.digest.Hex());
    proof.set_self_check(Digest::Of(present_.self_check).Hex());
    proof.set_failure(failure);
    ASSERT_OK(admin_.Ask(proof));
  }

  bool KeepsEarlierPlan() {
    EXPECT_OK(Collect("cache_bytes: 0"));
    return admin_.ReadFile(earlier_.Hex()).ok();
  }

  FetchedPlan present_;
  Digest earlier_;
};

TEST_F(UpgradeTest, ADeviceGetsThePresentCompilersPlanAndCheck) {
  const FetchedPlan plan = FetchChecked("board", request_);
  EXPECT_EQ(plan.file.Decode().value().compiler_version, kCompilerVersion);
  EXPECT_TRUE(plan.self_check == present_.self_check);
}

TEST_F(UpgradeTest, TheEarlierPlanIsKeptUntilATunerHasProvenThePresentOne) {
  FetchChecked("board", request_);
  EXPECT_TRUE(KeepsEarlierPlan());
  ReportProof("");
  EXPECT_FALSE(KeepsEarlierPlan());
}

TEST_F(UpgradeTest, ADriverThatFailsThePresentPlanIsOfferedTheEarlierWithThePresentCheck) {
  FetchChecked("board", request_);
  ReportProof("output 0 is wrong");
  const FetchedPlan plan = FetchChecked("board", request_);
  EXPECT_EQ(plan.digest, earlier_);
  EXPECT_TRUE(plan.is_earlier_plan);
  EXPECT_TRUE(plan.self_check == present_.self_check);
}

TEST_F(UpgradeTest, APinnedPlanStaysButMustPassThePresentCheck) {
  ASSERT_OK(
      Database(Catalog()).Change([](Sql& sql) { sql.Run("UPDATE requests SET pinned = 1"); }));
  const FetchedPlan plan = FetchChecked("board", request_);
  EXPECT_EQ(plan.digest, earlier_);
  EXPECT_TRUE(plan.self_check == present_.self_check);
}

}  // namespace
}  // namespace kiln
