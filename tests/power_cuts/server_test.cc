// The server loses power while it publishes and compiles.

#include "tests/power_cuts/power_cuts.h"

namespace kiln {
namespace {

using testing::Contains;
using testing::IsEmpty;

class ServerCutTest : public PowerCutTest {
 protected:
  void Start() { StartServerIn(disk_ / "var/kiln"); }
  void StartAndStop() {
    Start();
    StopServerAndAdmin();
  }

  std::string ReleasesAndKeys() {
    return Releases() + admin_.Ask<v1::Keys>(v1::ListKeysRequest()).value().DebugString();
  }

  std::string Plans() {
    std::string digests;
    const auto list = admin_.Ask<v1::ListPlansResponse>(v1::ListPlansRequest()).value();
    for (const v1::CachedPlan& plan : list.plans()) absl::StrAppend(&digests, plan.digest(), " ");
    return digests;
  }

  // As SQLite does when the log is long, after which it writes the log over from its start.
  void Checkpoint() { ASSERT_OK(Catalog()().value()->RunScript("PRAGMA wal_checkpoint")); }

  // The catalog is sound, every file that it lists is whole, and a server that was idle has no
  // orphan.
  void ExpectSound(bool was_idle) {
    ASSERT_OK_AND_ASSIGN(const auto found, admin_.Ask<v1::VerifyResponse>(v1::VerifyRequest()));
    EXPECT_THAT(found.catalog_faults(), IsEmpty());
    EXPECT_EQ(found.damaged_size(), 0) << found.DebugString();
    EXPECT_EQ(found.files(), found.total_files());
    ASSERT_OK_AND_ASSIGN(const auto left, admin_.Ask<v1::Orphans>(v1::ListOrphansRequest()));
    EXPECT_TRUE(left.orphans().empty() || !was_idle) << left.DebugString();
    const auto restores = [](Sql& sql) { return sql.Number("SELECT count(*) FROM restores"); };
    EXPECT_EQ(Database(Catalog()).Read(restores).value(), 0) << "version numbers would jump";
  }
};

TEST_F(ServerCutTest, Publishing) {
  const auto acknowledge = [&](const auto& outcome) {
    EXPECT_OK(outcome);
    Acknowledge(ReleasesAndKeys());
  };
  BeginStory();
  Start();
  Acknowledge(ReleasesAndKeys());
  acknowledge(Publish("net", SmallModel(1)));
  acknowledge(Publish("net", SmallModel(2), "change { percent: 10 }"));
  acknowledge(Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'cameras' role: 'device'"));
  Checkpoint();
  acknowledge(Ask<v1::RollBackRequest, v1::TagState>("name: 'net'"));
  acknowledge(Ask<v1::RevokeTokenRequest, v1::Tokens>("name: 'cameras'"));
  Start();
  acknowledge(Publish("other", SmallModel(3)));
  // A publish leaves its self-check to be made in the background, which this waits for.
  FetchChecked("board", RequestFor(SmallModel(3)));
  const size_t busy_actions = actions_done();
  acknowledge(Ask<v1::AddKeyRequest, v1::Keys>(""));
  acknowledge(Ask<v1::RemoveNameRequest, v1::Removal>("name: 'other'"));
  acknowledge(Collect("cache_bytes: 0"));
  StopServerAndAdmin();

  CutPower([&] { StartAndStop(); },
           [&](const Cut& cut) {
             ASSERT_NO_FATAL_FAILURE(Start());
             ExpectSound(cut.is_between_actions && cut.done > busy_actions);
             // Whatever the clock says, this must take nothing that is published.
             ASSERT_OK(Collect("cache_bytes: 0"));
             // Until it has first started, any key will do.
             if (cut.done == 0) {
               EXPECT_EQ(Releases(), "");
             } else {
               EXPECT_THAT(StatesAllowedAfter(cut, ""), Contains(ReleasesAndKeys()));
             }
             StopServerAndAdmin();
           });
}

TEST_F(ServerCutTest, Compiling) {
  // Its plans share a constant that is a blob of its own.
  const std::string model = SmallModel(1, /*channels=*/88);
  std::vector requests(2, RequestFor(model));
  requests[1].gpu.name = "Comet";
  Start();
  ASSERT_OK(Publish("net", model));
  StopServerAndAdmin();

  BeginStory();
  Start();
  std::vector<std::string> plans;
  for (const PlanRequest& request : requests) {
    plans.push_back(FetchChecked("board", request).digest.Hex());
    Acknowledge(Plans());
  }
  EXPECT_THAT(Blobs()->List().value(), Contains(testing::HasSubstr("segment")));
  ASSERT_OK((Ask<v1::RemovePlanRequest, v1::Removal>("plan: '" + plans[0] + "'")));
  Acknowledge(Plans());
  ASSERT_OK(Collect("cache_bytes: 0"));
  Acknowledge(Plans());
  StopServerAndAdmin();

  CutPower([&] { StartAndStop(); },
           [&](const Cut& cut) {
             ASSERT_NO_FATAL_FAILURE(Start());
             ExpectSound(cut.is_between_actions);
             EXPECT_THAT(StatesAllowedAfter(cut, ""), Contains(Plans()));
             if (cut.done == 1 || cut.done == 2) {
               const auto shown =
                   Ask<v1::ShowPlanRequest, v1::PlanDetails>("plan: '" + plans[cut.done - 1] + "'");
               EXPECT_EQ(shown.value().self_check(), "ready");
             }
             // The plan that was being compiled or removed can be had, whatever became of it.
             const size_t wanted = cut.done % 2;
             std::filesystem::remove_all(CacheOf("board"));
             EXPECT_EQ(Fetch("board", requests[wanted]).file.Hash().Hex(), plans[wanted]);
             StopServerAndAdmin();
           });
}

}  // namespace
}  // namespace kiln
