#include "client/kept_files.h"
#include "client/plan_assembly.h"
#include "plan_format/sample_plan.h"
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
  const PlanManifest manifest_ = *PlanManifest::Of(file_);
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
  assembly_.AddDownloaded(Segment(0) + Segment(1) + "FIVE!");
  EXPECT_ERROR(std::move(assembly_).Finish(), "does not match");
}

TEST(KeptFilesTest, InputsComeBackUnlessAnyByteIsDamaged) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "inputs";
  const std::vector<DeclaredInput> inputs = {{"a\tb\n\xff", DataType::kUint8, {-1, 3}}, {}};
  EXPECT_EQ(ReadKeptInputs(path), std::nullopt);
  ASSERT_OK(KeepInputs(path, inputs));
  EXPECT_EQ(ReadKeptInputs(path), inputs);

  const std::string text = *ReadFile(path);
  for (size_t i = 0; i < text.size(); ++i) {
    std::string damaged = text;
    damaged[i] ^= 1;
    ASSERT_OK(WriteFileAtomically(path, damaged));
    EXPECT_EQ(ReadKeptInputs(path), std::nullopt) << i;
  }
}

}  // namespace
}  // namespace kiln
