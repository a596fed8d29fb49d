// The machine that exports loses power, and so does a server that imports.

#include "client/cli/admin/commands.h"
#include "tests/power_cuts/power_cuts.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

using testing::Contains;

class BackupCutTest : public PowerCutTest {
 protected:
  void SetUp() override {
    PowerCutTest::SetUp();
    StartServer();
    Release("old", SmallModel(1));
    Release("net", model_);
    ASSERT_OK((Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'cameras' role: 'device'")));
  }

  // With a plan, and with its check, so that the server gains no file afterwards.
  void Release(const std::string& name, const std::string& model) {
    ASSERT_OK(Publish(name, model));
    FetchChecked("board", RequestFor(model));
  }

  static absl::Status Export(const Connection& server, const fs::path& folder) {
    absl::Status outcome;
    KILN_RETURN_IF_ERROR(ExportCommand(server, folder, outcome).status());
    return outcome;
  }

  absl::Status Import(const fs::path& folder) {
    absl::Status outcome;
    KILN_RETURN_IF_ERROR(ImportCommand(admin_, folder, /*is_up_to_date=*/true, outcome).status());
    return outcome;
  }

  static std::set<fs::path> NamesIn(const fs::path& folder) {
    std::set<fs::path> names;
    for (const auto& [name, contents] : ReadTree(folder)) names.insert(name);
    return names;
  }
};

TEST_F(BackupCutTest, Exporting) {
  const fs::path backup = disk_ / "backups/kiln";
  std::vector<std::set<fs::path>> names;
  const auto export_and_acknowledge = [&] {
    EXPECT_OK(Export(admin_, backup));
    Acknowledge(Releases());
    names.push_back(NamesIn(backup));
  };
  BeginStory();
  export_and_acknowledge();
  Release("net", SmallModel(2));
  ASSERT_OK((Ask<v1::RemoveNameRequest, v1::Removal>("name: 'old'")));
  export_and_acknowledge();
  ASSERT_FALSE(std::ranges::includes(names[1], names[0]));

  const std::unique_ptr<Server> source = std::move(server_);
  const Connection source_admin = admin_;
  const fs::path restored = folder_.path() / "restored";
  CutPower([&] { EXPECT_OK(Export(source_admin, backup)); },
           [&](const Cut& cut) {
             fs::remove_all(restored);
             ASSERT_NO_FATAL_FAILURE(StartServerIn(restored));
             if (fs::exists(backup / "snapshot")) {
               ASSERT_OK(Import(backup));
             }
             std::vector allowed = StatesAllowedAfter(cut, "");
             // The export after the restart may have got as far as the last state.
             if (cut.is_repeated)
               allowed.push_back(StatesAllowedAfter({.done = actions_done()}, "")[0]);
             EXPECT_THAT(allowed, Contains(Releases()));
             StopServerAndAdmin();
             if (cut.is_between_actions && !cut.is_repeated) {
               EXPECT_EQ(NamesIn(backup), names[cut.done - 1]);
             }

             // The next export needs no help, and leaves nothing of this one behind.
             ASSERT_OK(Export(source_admin, backup));
             EXPECT_EQ(NamesIn(backup), names.back());
           });
}

TEST_F(BackupCutTest, Importing) {
  const fs::path backup = folder_.path() / "backup";
  ASSERT_OK(Export(admin_, backup));
  const std::string exported = Releases();
  const auto start_and_stop = [&] {
    StartServerIn(disk_);
    StopServerAndAdmin();
  };
  start_and_stop();

  BeginStory();
  StartServerIn(disk_);
  ASSERT_OK(Import(backup));
  Acknowledge(exported);
  StopServerAndAdmin();

  CutPower(start_and_stop, [&](const Cut& cut) {
    ASSERT_NO_FATAL_FAILURE(StartServerIn(disk_));
    EXPECT_THAT(StatesAllowedAfter(cut, ""), Contains(Releases()));
    if (Releases().empty()) {
      ASSERT_OK(Import(backup));
    }
    EXPECT_EQ(Releases(), exported);
    ASSERT_OK_AND_ASSIGN(const auto found, admin_.Ask<v1::VerifyResponse>(v1::VerifyRequest()));
    EXPECT_EQ(found.damaged_size() + found.catalog_faults_size(), 0) << found.DebugString();
    StopServerAndAdmin();
  });
}

}  // namespace
}  // namespace kiln
