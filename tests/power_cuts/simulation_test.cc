// That the simulation loses what a disk may lose, and nothing else.

#include <fcntl.h>
#include <gtest/gtest-spi.h>

#include <fstream>
#include <set>

#include "plan_format/support/files.h"
#include "plan_format/support/open_file.h"
#include "tests/power_cuts/power_cuts.h"

namespace kiln {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;

constexpr char kMissing[] = "(missing)";

class SimulationTest : public PowerCutTest {
 protected:
  // What the file may hold after a cut now.
  std::set<std::string> Outcomes(const std::filesystem::path& file) {
    const DiskHistory history = machine_.StopRecording();
    std::mt19937_64 random(1);
    std::set<std::string> outcomes;
    for (int i = 0; i < 500; ++i)
      outcomes.insert(history.AfterCut(history.steps.size(), random)[file].value_or(kMissing));
    return outcomes;
  }

  OpenFile Create() { return OpenFile::Open(disk_ / "file", O_WRONLY | O_CREAT).value(); }
};

TEST_F(SimulationTest, UnsyncedWritesAreDroppedReorderedTornAndGarbled) {
  ASSERT_OK(WriteFileAtomically(disk_ / "file", "old:----"));
  BeginStory();
  const OpenFile file = Create();
  ASSERT_OK(file.WriteAt(4, "ab"));
  ASSERT_OK(file.WriteAt(6, "cd"));
  const std::set<std::string> outcomes = Outcomes("file");
  EXPECT_THAT(outcomes, IsSupersetOf({"old:abcd", "old:----", "old:--cd", "old:abc-"}));
  EXPECT_THAT(outcomes, Contains(testing::ContainsRegex("[^-:a-dlo]")));
  EXPECT_THAT(outcomes, testing::Each(testing::StartsWith("old:")));
}

TEST_F(SimulationTest, SyncingAFileDoesNotSaveItsName) {
  BeginStory();
  const OpenFile file = Create();
  ASSERT_OK(file.Write("new"));
  ASSERT_OK(file.Sync());
  EXPECT_THAT(Outcomes("file"), ElementsAre(kMissing, "new"));
}

TEST_F(SimulationTest, ARenameCanOvertakeTheContents) {
  ASSERT_OK(WriteFileAtomically(disk_ / "file", "old"));
  BeginStory();
  ASSERT_OK(WriteFileAtomically(disk_ / "file", "new", Sync::kNo));
  EXPECT_THAT(Outcomes("file"), IsSupersetOf({"old", "", "new"}));
}

TEST_F(SimulationTest, ASyncedWriteSurvivesWithItsNewFolders) {
  BeginStory();
  ASSERT_OK(WriteFileAtomically(disk_ / "a/b/file", "new"));
  EXPECT_THAT(Outcomes("a/b/file"), ElementsAre("new"));
}

TEST_F(SimulationTest, AWritePastTheSeamFailsTheTest) {
  BeginStory();
  std::ofstream(disk_ / "file") << "unseen";
  EXPECT_NONFATAL_FAILURE(machine_.StopRecording(), "past the Environment");
}

}  // namespace
}  // namespace kiln
