#include "client/cache/device_cache.h"
#include "client/cache/plan_assembly.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

class PlanAssemblyTest : public testing::Test {
 protected:
  std::string Segment(int index) const {
    return file_.substr(manifest_.segments[index].offset, manifest_.segments[index].size);
  }

  const std::string file_ = EncodePlan(SamplePlan());
  const PlanManifest manifest_ = *PlanManifest::Of(file_, Digest::Of(file_));
  PlanAssembly assembly_{manifest_};
};

TEST_F(PlanAssemblyTest, TakesConstantsFromAnotherPlanWhereverTheyLie) {
  Plan other = SamplePlan();
  other.kernels[0].source.append(500, ' ');
  assembly_.Reuse(EncodePlan(other));
  EXPECT_THAT(assembly_.missing(), ElementsAre(0));
  assembly_.AddDownloaded(Segment(0));
  EXPECT_EQ(*std::move(assembly_).Finish(), file_);
}

TEST_F(PlanAssemblyTest, OnlyTheDamagedSegmentOfADonorIsMissing) {
  std::string damaged = file_;
  damaged[manifest_.segments[1].offset] ^= 1;
  assembly_.Reuse(damaged);
  EXPECT_THAT(assembly_.missing(), ElementsAre(1));
}

TEST_F(PlanAssemblyTest, ACopyWithADamagedHeadStillGivesItsConstants) {
  std::string damaged = file_;
  damaged[20] ^= 1;
  assembly_.Reuse(damaged);
  EXPECT_THAT(assembly_.missing(), ElementsAre(0));
}

TEST_F(PlanAssemblyTest, WrongBytesNeverMakeAPlan) {
  assembly_.AddDownloaded(file_.substr(0, file_.size() - 5) + "FIVE!");
  EXPECT_ERROR(std::move(assembly_).Finish(), "does not match");
}

TEST_F(PlanAssemblyTest, NeighboursAreOneRange) {
  const std::vector<ByteRange> ranges = assembly_.MissingRanges();
  ASSERT_EQ(ranges.size(), 1);
  EXPECT_EQ(ranges[0].size, file_.size());
  assembly_.AddDownloaded(file_);
  EXPECT_EQ(*std::move(assembly_).Finish(), file_);
}

TEST(DeviceCacheTest, ANoteComesBackUnlessAnyByteIsDamaged) {
  const ScratchFolder folder;
  ASSERT_OK_AND_ASSIGN(const auto cache, DeviceCache::Open({folder.path()}, "server"));
  ASSERT_OK(cache->ChangeNote<notes::Proof>("a", [](notes::Proof& note) { note.set_crashes(7); }));
  EXPECT_EQ(cache->ReadNote<notes::Proof>("a").crashes(), 7);
  EXPECT_EQ(
      DeviceCache::Open({folder.path()}, "other").value()->ReadNote<notes::Proof>("a").crashes(),
      0);

  const std::filesystem::path path = *std::filesystem::directory_iterator(folder.path() / "notes");
  const std::string text = *ReadFile(path);
  for (size_t i = 0; i < text.size(); ++i) {
    std::string damaged = text;
    damaged[i] ^= 1;
    ASSERT_OK(WriteFileAtomically(path, damaged));
    EXPECT_EQ(cache->ReadNote<notes::Proof>("a").crashes(), 0) << i;
  }
}

TEST(DeviceCacheTest, ABundleGivesItsFilesWholeOrNotAtAll) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "bundle";
  const std::string digest = Digest::Of("contents").Hex();
  const std::string bundle = Bundle::Encode({}, {{digest, "contents"}});
  for (size_t size = 0; size <= bundle.size(); ++size) {
    ASSERT_OK(WriteFileAtomically(path, bundle.substr(0, size)));
    const auto cache = DeviceCache::Open({.bundle = path}, "");
    EXPECT_EQ(cache.ok() && (*cache)->ReadFile(digest) == "contents", size == bundle.size());
  }
}

}  // namespace
}  // namespace kiln
