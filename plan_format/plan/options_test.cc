#include <set>

#include "plan_format/plan/inference_options.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using enum Priority;

TEST(PrioritiesTest, AutomaticOnesFollowTheFirst) {
  EXPECT_EQ(ParsePriorities("latency").value(), (Priorities{kLatency, kMemory, kPrecision}));
  EXPECT_EQ(ParsePriorities("memory,auto").value(), (Priorities{kMemory, kPrecision, kLatency}));
  EXPECT_EQ(ParsePriorities("precision").value(), (Priorities{kPrecision, kLatency, kMemory}));
  EXPECT_EQ(ParsePriorities("latency, precision").value(),
            (Priorities{kLatency, kPrecision, kMemory}));
}

TEST(PrioritiesTest, RefusesWhatTheRulesForbid) {
  EXPECT_ERROR(ParsePriorities("auto"), "the first priority cannot be automatic");
  EXPECT_ERROR(ParsePriorities("latency,auto,memory"), "needs an automatic third");
  EXPECT_ERROR(ParsePriorities("latency,latency"), "latency is given twice");
  EXPECT_ERROR(ParsePriorities("latency,precision,precision"), "precision is given twice");
  EXPECT_ERROR(ParsePriorities("speed"), "'speed' is not one of auto, latency, precision, memory");
  EXPECT_ERROR(ParsePriorities("latency,memory,precision,auto"), "at most three");
}

TEST(InferenceOptionsTest, EachOrderOfPrioritiesHasAKeyOfItsOwn) {
  InferenceOptions options = {.priorities = {kLatency, kPrecision, kMemory}};
  std::set<std::string> keys;
  do {
    keys.insert(CanonicalForm(options));
  } while (std::ranges::next_permutation(options.priorities).found);
  EXPECT_THAT(keys, testing::ElementsAre("f16", "f16 memory", "f16-fast", "f16-fast memory", "f32",
                                         "f32 memory"));
}

TEST(InferenceOptionsTest, AStatedPrecisionOverrulesThePriorities) {
  EXPECT_EQ(PrecisionOf({.priorities = {kLatency}}), Precision::kF16Fast);
  EXPECT_EQ(PrecisionOf({.precision = Precision::kF32, .priorities = {kLatency}}), Precision::kF32);
}

TEST(IoFormatTest, ComesBackFromItsTextExactly) {
  const IoFormat format = {ObjectType::kGlTexture, DataType::kUint8, Layout::kHwdc4, true,
                           {1 / 255.0F},           {-1, 0.1F, 3e-9F}};
  EXPECT_EQ(ParseIoFormat(ToString(format)).value(), format);
  EXPECT_EQ(ParseIoFormat(ToString(IoFormat())).value(), IoFormat());
  EXPECT_EQ(ParseIoFormat("DHWC4, cl-image").value().layout, Layout::kDhwc4);
}

TEST(IoFormatTest, NamesWhatIsWrong) {
  EXPECT_ERROR(ParseIoFormat("gl-texture"), "a texture has four channels");
  EXPECT_ERROR(ParseIoFormat("vulkan-texture"), "a texture has four channels");
  EXPECT_ERROR(ParseIoFormat("float32,uint8"), "the dtype is given twice");
  EXPECT_ERROR(ParseIoFormat("scale=1/x"), "'x' is not a number");
  EXPECT_ERROR(ParseIoFormat("offset=nan"), "not finite");
  EXPECT_ERROR(ParseIoFormat("nchw"), "'nchw' is no object");
}

TEST(LayoutTest, CutsChannelsIntoSlicesOfFour) {
  EXPECT_EQ(LaidOutShape({2, 3, 5, 9}, Layout::kDhwc4), (Shape{2, 3, 3, 5, 4}));
  EXPECT_EQ(LaidOutShape({7, 2, 6, 5, 4}, Layout::kHdwc4), (Shape{14, 6, 1, 5, 4}));
  EXPECT_EQ(LaidOutShape({10}, Layout::kHwdc4), (Shape{1, 1, 1, 3, 4}));
  EXPECT_EQ(LaidOutShape({}, Layout::kHwdc4), (Shape{1, 1, 1, 1, 4}));
  EXPECT_EQ(TextureWidth({2, 3, 5, 9}, Layout::kHwdc4), 15);
}

TEST(LoadErrorsTest, KeepTheirTypeThroughAnnotation) {
  EXPECT_TRUE(IsDeviceLost(Annotate(DeviceLostError("reset"), "input 0")));
  EXPECT_FALSE(IsDeviceLost(absl::UnavailableError("the device was lost: not really")));
  EXPECT_EQ(GroupLimitOf(Annotate(GroupLimitError("too many", 96), "kernel")), 96);
  EXPECT_EQ(GroupLimitOf(absl::FailedPreconditionError("too many")), std::nullopt);
}

}  // namespace
}  // namespace kiln
