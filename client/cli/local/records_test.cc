#include <algorithm>

#include "absl/strings/str_replace.h"
#include "client/cli/local/record_files.h"
#include "client/cli/local/record_transfer.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

RecordLine Line(const std::string& key) { return {Digest().Hex(), key, {"m2 n4", 12.5, 8}}; }

TEST(RecordsTest, ImportThenExportGivesTheSameText) {
  const ScratchFolder cache;
  const std::string text = FormatRecords({Line("b"), Line("../a")});
  EXPECT_EQ(*ExportRecords(cache.path()), "kiln-records 1\n");
  EXPECT_EQ(*ImportRecords(cache.path(), text), 2);
  EXPECT_EQ(*ExportRecords(cache.path()), text);
}

TEST(RecordsTest, ReadsFilesJoinedAndSavedOnWindows) {
  const std::string joined = FormatRecords({Line("a")}) + "\n" + FormatRecords({Line("b")});
  EXPECT_THAT(*ParseRecords("\xef\xbb\xbf" + absl::StrReplaceAll(joined, {{"\n", "\r\n"}})),
              testing::ElementsAre(Line("a"), Line("b")));
}

TEST(RecordsTest, TheShippedRecordsImport) {
  const ScratchFolder cache;
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile("deploy/tuning/nvidia-h100.txt"));
  ASSERT_OK_AND_ASSIGN(const auto count, ImportRecords(cache.path(), text));
  EXPECT_EQ(count + 1, std::ranges::count(text, '\n'));
}

TEST(RecordsTest, ABadFileImportsNothing) {
  const ScratchFolder cache;
  const std::string good = FormatRecords({Line("a")});
  EXPECT_ERROR(ImportRecords(cache.path(), ""), "not a file of tuning records");
  EXPECT_ERROR(ImportRecords(cache.path(), "kiln-records 2\n"), "another version");
  EXPECT_ERROR(ImportRecords(cache.path(), good + "..\tkey\tconfig\t1\t1\n"), "line 3");
  EXPECT_TRUE(std::filesystem::is_empty(cache.path()));
}

TEST(RecordsTest, ADamagedRecordCountsAsAbsent) {
  const ScratchFolder cache;
  ASSERT_OK(ImportRecords(cache.path(), FormatRecords({Line("a"), Line("b")})));
  ASSERT_OK(WriteFileAtomically(LocalFolder(cache.path()).Record(Digest().Hex(), "a"), "junk"));
  EXPECT_EQ(*ExportRecords(cache.path()), FormatRecords({Line("b")}));
}

}  // namespace
}  // namespace kiln
