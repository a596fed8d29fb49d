// No plan reaches an app unproven, and a corrected plan or check takes the old one's place.
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/plan/kernel_check.h"
#include "plan_format/protocol/signing.h"
#include "tests/service/fleet_fixture.h"

namespace kiln {
namespace {

using testing::ElementsAre;

constexpr char kOldCheck[] = "the earlier compiler's check";

std::string LargePicture() {
  tflite::ModelWriter writer;
  const int x = writer.Input({1, 1000, 1000, 48});
  const int weights = writer.RandomFloats({48, 3, 3, 48}, 1);
  return writer.Finish({writer.Apply(
      "CONV_2D", {x, weights, writer.RandomFloats({48}, 1)},
      tflite::fb::CreateConv2DOptions(writer.buffer(), tflite::fb::Padding::SAME, 1, 1))});
}

class ProofTest : public FleetTest {
 protected:
  // Changes the offers that the board has kept for that query.
  void EditKeptOffers(const PlanQuery& query, const std::function<void(v1::Offer&)>& edit) {
    const auto change = [&](notes::Offers& note) {
      for (v1::Signed* sealed : {note.mutable_latest(), note.mutable_last_good()}) {
        v1::Offer offer;
        if (!OpenSigned(*sealed, {}, offer).ok()) continue;
        edit(offer);
        *sealed = Sign(offer, {{SigningKey::FromSecret(RandomHex(32)).value()}});
      }
    };
    ASSERT_OK(Client("board")->cache().ChangeNote<notes::Offers>(RequestKey(query).Hex(), change));
  }

  std::string Keep(const std::string& file) {
    EXPECT_OK(Client("board")->cache().files().Keep(Digest::Of(file).Hex(), file));
    return Digest::Of(file).Hex();
  }

  // Leaves the board as an earlier compiler's server would have. Returns that server's plan.
  Digest RunEarlierPlan() {
    Release(0);
    const LoadedPlan loaded = BootAndLoad();
    Plan plan = loaded.plan.file.Decode().value();
    plan.compiler_version = "earlier";
    const std::string file = EncodePlan(plan);
    EditKeptOffers(query_, [digest = Keep(file), check = Keep(kOldCheck)](v1::Offer& offer) {
      offer.set_plan(digest);
      offer.set_self_check(check);
      offer.set_sequence(1);
    });
    EXPECT_EQ(BootAndLoad().plan.digest, Digest::Of(file));
    checks_run_.clear();
    return Digest::Of(file);
  }

  std::string ServersCheck() { return FetchChecked("elsewhere", RequestFor(model_)).self_check; }
  static bool IsNew(const Plan& plan) {
    return IsTuned(plan) && plan.compiler_version != "earlier";
  }

  const PlanQuery query_ = request_.query();
};

TEST_F(ProofTest, AFirstLoadWaitsForItsCheck) {
  ASSERT_OK(Publish("net", model_));
  // The server has no reason to make this check before it is asked.
  request_.options.inference.input_formats["0"] = {.scale = {0.5F}};
  BootAndLoad();
  EXPECT_EQ(checks_, 1);
}

TEST_F(ProofTest, AFileThatAServerCompilesIsProvenToo) {
  Boot();
  const auto load = [](const PlanFile&, std::string_view check, std::string_view) {
    return check.empty() ? absl::OkStatus() : absl::DataLossError("output 0 is wrong");
  };
  EXPECT_ERROR(loader_->Load(request_, Freshness::kLatest, load), "output 0 is wrong");
}

TEST_F(ProofTest, AModelTooDearToInterpretIsProvenKernelByKernel) {
  ASSERT_OK(Publish("net", LargePicture()));
  request_.gpu.limits.buffer_bytes = 1 << 30;
  const LoadedPlan loaded = BootAndLoad();
  ASSERT_EQ(checks_, 1);
  EXPECT_OK(DecodeKernelCheck(checks_run_[0], loaded.plan.file.Decode().value()));
  StopServer();
  request_.gpu.driver = {"2.0"};
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
  EXPECT_EQ(checks_, 2);
}

TEST_F(ProofTest, AKeptPlanWithoutACheckBorrowsOneOrWaitsForTheServer) {
  Release(0);
  BootAndLoad();
  StopServer();
  request_.gpu.driver = {"2.0"};
  const auto make_pending = [](v1::Offer& offer) {
    offer.clear_self_check();
    offer.set_check_pending(true);
  };
  EditKeptOffers(query_, make_pending);
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
  EXPECT_EQ(checks_, 2);

  EditKeptOffers(ConservativeQuery(query_), make_pending);
  Boot();
  EXPECT_ERROR(TryLoad(), "came without a self-check");
  StartServer();
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
}

TEST_F(ProofTest, APlanStoredBeforeKernelChecksRunsUntilTheServerIsReached) {
  Release(0);
  const PlanFile file = BootAndLoad().plan.file;
  Plan plan = file.Decode().value();
  plan.compiler_version = "2";
  StopServer();
  for (const PlanQuery& query : {query_, ConservativeQuery(query_)}) {
    EditKeptOffers(query, [digest = Keep(EncodePlan(plan))](v1::Offer& offer) {
      offer.set_plan(digest);
      offer.clear_self_check();
      offer.set_sequence(1);
    });
  }
  const LoadedPlan stored = BootAndLoad();
  EXPECT_FALSE(stored.is_proven);
  EXPECT_ERROR(stored.plan.warning, "unproven");
  StartServer();
  const LoadedPlan renewed = BootAndLoad();
  EXPECT_TRUE(renewed.is_proven);
  EXPECT_NE(renewed.plan.digest, stored.plan.digest);
}

TEST_F(ProofTest, ANewCompilersPlanReplacesTheKeptOneOnceItIsProven) {
  const Digest earlier = RunEarlierPlan();
  const LoadedPlan loaded = BootAndLoad();
  EXPECT_NE(loaded.plan.digest, earlier);
  EXPECT_EQ(Client("board")->fetcher().LastGood(query_).value().digest, loaded.plan.digest);
}

TEST_F(ProofTest, TheEarlierPlanIsAFallbackIfItPassesTheNewestCheck) {
  const Digest earlier = RunEarlierPlan();
  request_.gpu.driver = {"2.0"};
  is_wrong_ = IsNew;
  const LoadedPlan loaded = BootAndLoad();
  EXPECT_EQ(loaded.choice, PlanChoice::kLastGood);
  EXPECT_EQ(loaded.plan.digest, earlier);
  EXPECT_THAT(checks_run_, ElementsAre(ServersCheck(), ServersCheck()));
}

TEST_F(ProofTest, TheEarlierPlanIsNoFallbackIfOnlyItsOwnCheckPassesIt) {
  RunEarlierPlan();
  request_.gpu.driver = {"2.0"};
  is_wrong_ = [&](const Plan& plan) { return IsTuned(plan) && checks_run_.back() != kOldCheck; };
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kConservative);
}

TEST_F(ProofTest, ARefusedVersionIsTakenOnceItsCheckIsCorrected) {
  Release(1);
  BootAndLoad();
  Release(0);
  Load();
  EditKeptOffers(query_,
                 [check = Keep(kOldCheck)](v1::Offer& offer) { offer.set_self_check(check); });
  is_wrong_ = [&](const Plan&) { return checks_run_.back() == kOldCheck; };
  StopServer();
  EXPECT_EQ(BootAndLoad().version, 1);
  StartServer();
  EXPECT_EQ(BootAndLoad().version, 1);
  EXPECT_EQ(BootAndLoad().version, 2);
}

}  // namespace
}  // namespace kiln
