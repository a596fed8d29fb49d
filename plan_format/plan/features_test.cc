#include "plan_format/plan/features.h"

#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

constexpr Region kLength = {2, 0, 4};

Plan PlainPlan() {
  Plan plan = SamplePlan();
  plan.outputs[0].high_words = {};
  return plan;
}

// The caller sets one length, and the first operation writes the other.
void Bound(auto& entry) {
  entry.dimensions = {{"rows", 2, {0, 16, 4}, /*is_set_by_caller=*/true}, {"found", 9, kLength}};
  entry.inputs[0].bounded_axes = {{1, 0}};
  entry.operations[0].bounded_grid = {{.axis = 2, .dimension = 1, .groups = 1, .elements = 2}};
}

// With every field that needs a feature, in both of the entry points that run.
Plan FullPlan() {
  Plan plan = SamplePlan();
  plan.name = "first";
  plan.inputs[0].alias = "picture";
  Bound(plan);
  plan.loops = {{0, 2, 3, kLength}, {1, 2, 5}};
  plan.target.backend = Backend::kVulkan;
  for (Kernel& kernel : plan.kernels) {
    kernel.source = "";
    kernel.binary = std::string("\x03\x02\x23\x07") + std::string(16, '\0');
  }
  plan.other_entry_points = {EntryPointsOf(plan)[0], {"third", "it is too odd"}};
  plan.other_entry_points[0].name = "second";
  return plan;
}

std::vector<std::string> NamesOf(const std::vector<Feature>& features) {
  std::vector<std::string> names(features.size());
  std::ranges::transform(features, names.begin(), &Feature::name);
  return names;
}

// As a later encoder would write it.
std::string WithFeatureRenamed(const Plan& plan) {
  std::string file = EncodePlan(plan);
  file.replace(file.find("loops"), 5, "hoops");
  ResealPlanHead(file);
  return file;
}

TEST(FeaturesTest, EveryFieldRoundTrips) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodeIntactPlan(EncodePlan(FullPlan())));
  EXPECT_EQ(EntryPointsOf(plan), EntryPointsOf(FullPlan()));
  EXPECT_EQ(plan.kernels, FullPlan().kernels);
  EXPECT_THAT(
      NamesOf(FeaturesOf(plan)),
      testing::ElementsAre("int64-outputs", "loops", "bounded-dimensions", "binary-kernels"));
}

TEST(FeaturesTest, OnlyAPlanThatNeedsOneHasTheSecondFormat) {
  const auto format_of = [](const Plan& plan) { return EncodePlan(plan)[8]; };
  EXPECT_EQ(format_of(SamplePlan()), 2);
  // It has run checks, and what only a later entry point needs does not count.
  Plan plan = PlainPlan();
  plan.other_entry_points = FullPlan().other_entry_points;
  EXPECT_EQ(format_of(plan), 1);
  plan.inputs[0].high_words = kLength;
  EXPECT_EQ(format_of(plan), 1);
  EXPECT_EQ(format_of({.refusal = "it is too odd"}), 2);
}

TEST(FeaturesTest, AnUnknownOneRefusesThePlanOrOnlyItsEntryPoint) {
  Plan plan = PlainPlan();
  plan.loops = {{0, 1, 2}};
  EXPECT_ERROR(DecodePlan(WithFeatureRenamed(plan)),
               "the feature 'hoops', which takes version 0.2.0 of the library");

  plan.other_entry_points = EntryPointsOf(plan);
  plan.other_entry_points[0].name = "second";
  plan.loops = {};
  const std::string file = WithFeatureRenamed(plan);
  ASSERT_OK_AND_ASSIGN(const Plan read, DecodePlan(file));
  EXPECT_OK(SelectEntryPoint(read, ""));
  EXPECT_ERROR(SelectEntryPoint(read, "second"), "'second' cannot run: the plan needs the feature");
  EXPECT_ERROR(SelectEntryPoint(read, "third"),
               "no signature 'third': the model has only 'second'");
}

TEST(FeaturesTest, TheVerifierChecksTheirFields) {
  const std::initializer_list<std::pair<void (*)(Plan&), const char*>> faults = {
      {[](Plan& p) { p.other_entry_points[0].name = "first"; }, "a name of its own"},
      {[](Plan& p) { p.other_entry_points[1].name = ""; }, "a name of its own"},
      {[](Plan& p) { p.refusal = "no"; }, "has more than a name"},
      {[](Plan& p) { p.other_entry_points[0].operations[1].kernel = 2; },
       "entry point 'second': operation 1: there is no kernel 2"},
      {[](Plan& p) { p.other_entry_points[0].operations[1].work_group[0] = 512; },
       "entry point 'second': operation 1: needs 512 threads"},
      {[](Plan& p) { p.other_entry_points[0].checks.region.size = 8; }, "'second': checks"},
      {[](Plan& p) { p.loops[1].first = 2; }, "loop 1: it has no operation or no pass"},
      {[](Plan& p) { p.loops[1].passes = 0; }, "loop 1: it has no operation or no pass"},
      {[](Plan& p) { p.loops[0].end = 3; }, "loop 0 ends after"},
      {[](Plan& p) {
         p.loops = {{0, 1}, {0, 2}};
       },
       "loop 1 ends after"},
      {[](Plan& p) { std::swap(p.loops[0], p.loops[1]); }, "loop 1 starts before"},
      {[](Plan& p) { p.loops[0].condition.size = 8; }, "loop 0: its words need 4 bytes"},
      {[](Plan& p) { p.loops[0].condition.buffer = 3; }, "not in an arena"},
      {[](Plan& p) { p.dimensions[1].name = "rows"; }, "two dimensions are called rows"},
      {[](Plan& p) { p.dimensions[1].bound = 0; }, "not a positive int32"},
      {[](Plan& p) { p.dimensions[1].length.buffer = 1; }, "buffer 1 is constant"},
      {[](Plan& p) { p.dimensions[0].is_set_by_caller = false; }, "nothing sets its length"},
      {[](Plan& p) { p.dimensions[1].is_set_by_caller = true; }, "an operation writes the length"},
      {[](Plan& p) {
         p.inputs[0].bounded_axes = {{4, 0}};
       },
       "not ascending axes"},
      {[](Plan& p) {
         p.inputs[0].bounded_axes = {{1, 0}, {1, 0}};
       },
       "not ascending axes"},
      {[](Plan& p) {
         p.inputs[0].bounded_axes = {{1, 2}};
       },
       "there is no dimension 2"},
      {[](Plan& p) {
         p.inputs[0].bounded_axes = {{3, 0}};
       },
       "does not have its dimension's bound"},
      {[](Plan& p) { p.operations[0].bounded_grid[0].elements = 0; }, "axis 2 of its grid"},
      {[](Plan& p) { p.operations[0].grid[2] = 4; }, "axis 2 of its grid"},
      {[](Plan& p) { p.kernels[1].source = "text"; }, "both source and a binary"},
      {[](Plan& p) { p.kernels[1].binary[0] = 7; }, "not a little-endian SPIR-V module"},
      {[](Plan& p) { p.kernels[1].binary += "x"; }, "not a little-endian SPIR-V module"},
  };
  for (const auto& [apply, message] : faults) {
    Plan plan = FullPlan();
    apply(plan);
    EXPECT_ERROR(VerifyPlan(plan), message);
  }
}

}  // namespace
}  // namespace kiln
