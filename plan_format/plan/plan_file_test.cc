#include "plan_format/plan/plan_file.h"

#include <random>

#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

class PlanFileTest : public testing::Test {
 protected:
  std::string file_ = EncodePlan(SamplePlan());
};

TEST_F(PlanFileTest, RoundTripsEveryField) {
  EXPECT_TRUE(LooksLikePlan(file_));
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file_));
  EXPECT_EQ(plan, SamplePlan());
  EXPECT_EQ(EncodePlan(plan), file_);
}

TEST_F(PlanFileTest, RoundTripsAnEmptyPlan) {
  const std::string file = EncodePlan({});
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
  EXPECT_EQ(plan, Plan{});
}

// Devices keep plans for years. If this fails, follow the rules in docs/plan-format.md.
TEST_F(PlanFileTest, TheBytesOfVersionOneStayTheSame) {
  // Without the fields that were added later.
  Plan plan = SamplePlan();
  plan.buffers[3].size = 32;
  plan.outputs[0].high_words = {};
  plan.operations[1].writes.resize(1);
  plan.checks = {};
  plan.self_check = "";
  EXPECT_EQ(Digest::Of(EncodePlan(plan)).Hex(),
            "5ccec46bd30b4ef1a7a21258e92bd26375d7300eed284801a6e284f1c0946e43");
}

TEST_F(PlanFileTest, DecodesAtAnyAddressWithoutCopyingConstants) {
  const std::string shifted = "x" + file_;
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(std::string_view(shifted).substr(1)));
  EXPECT_EQ(plan.constants.back().data.end(), std::string_view(shifted).end());
}

TEST_F(PlanFileTest, SegmentsRebuildTheFile) {
  ASSERT_OK_AND_ASSIGN(const auto segments, ListSegments(file_));
  ASSERT_EQ(segments.size(), 3);
  std::string rebuilt;
  for (const FileSegment& segment : segments) {
    const std::string bytes = file_.substr(segment.offset, segment.size);
    EXPECT_EQ(segment.offset % 64, 0);
    EXPECT_EQ(segment.digest, Digest::Of(bytes));
    rebuilt.resize(segment.offset);
    rebuilt += bytes;
  }
  EXPECT_EQ(rebuilt, file_);
}

TEST_F(PlanFileTest, NamesWhatIsWrong) {
  const auto with_byte = [&](size_t offset, char byte) {
    return std::string(file_).replace(offset, 1, 1, byte);
  };
  EXPECT_ERROR(DecodePlan(""), "not a Kiln plan");
  EXPECT_ERROR(DecodePlan(with_byte(4, 'T')), "not a Kiln plan");
  EXPECT_ERROR(DecodePlan(with_byte(8, 3)),
               "format version 3, but this program reads versions 1 and 2");
  EXPECT_ERROR(DecodePlan(with_byte(file_.find("relu"), 'R')), "head does not match its hash");
  EXPECT_ERROR(DecodePlan(with_byte(file_.size() - 1, '!')), "constant 1 does not match its hash");
  EXPECT_ERROR(DecodePlan(file_ + "\r\n"), "2 bytes follow its end");
}

TEST_F(PlanFileTest, RefusesEveryTruncation) {
  for (size_t size = 8; size < file_.size(); ++size) {
    EXPECT_ERROR(DecodePlan(file_.substr(0, size)), "truncated") << size;
  }
}

TEST_F(PlanFileTest, RefusesAFlippedBitInEveryByte) {
  for (size_t i = 0; i < file_.size(); ++i) {
    std::string damaged = file_;
    damaged[i] = static_cast<char>(damaged[i] ^ (1 << (i % 8)));
    EXPECT_FALSE(DecodePlan(damaged).ok()) << i;
  }
}

TEST_F(PlanFileTest, VerifiesAPlanWhoseHashesAreRight) {
  Plan plan = SamplePlan();
  plan.operations[1].kernel = 2;
  EXPECT_ERROR(DecodePlan(EncodePlan(plan)), "invalid plan: operation 1: there is no kernel 2");
}

TEST_F(PlanFileTest, ResealedCorruptionIsRefusedOrGivesAValidPlan) {
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kRounds = 5000;
  for (int round = 0; round < kRounds; ++round) {
    std::string damaged = file_;
    for (int i = 0; i <= round % 3; ++i)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    ResealPlanHead(damaged);
    const absl::StatusOr<Plan> plan = DecodePlan(damaged);
    if (!plan.ok()) continue;
    ++accepted;
    const std::string encoded = EncodePlan(*plan);
    ASSERT_OK_AND_ASSIGN(const Plan again, DecodePlan(encoded));
    ASSERT_EQ(again, *plan) << round;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kRounds / 2);
}

}  // namespace
}  // namespace kiln
