// Entry points and loops, on plans that are written by hand.
#include <array>

#include "executor/test_support.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

constexpr Region kX = {0, 0, kVectorBytes};
constexpr Region kOnes = {1, 0, kVectorBytes};
constexpr Region kTotal = {2, 0, kVectorBytes};
constexpr Region kLeft = {2, kVectorBytes, kVectorBytes};
constexpr Region kY = {3, 0, kVectorBytes};
// The bits of a float are 0 only if it is.
constexpr Region kAnyLeft = {2, kVectorBytes, sizeof(int32_t)};

enum : uint32_t { kAdd, kSubtract, kMultiply };

// left = x; total += 1; left -= 1; total += total; y = total. The total is a state.
Plan CountingPlan(Backend backend, std::vector<Loop> loops) {
  static constexpr float kValues[] = {1, 1, 1, 1};
  return {.target = {.backend = backend},
          .buffers = {{BufferRole::kInputs, kVectorBytes},
                      {BufferRole::kConstants, kVectorBytes},
                      {BufferRole::kArena, 2 * kVectorBytes},
                      {BufferRole::kOutputs, kVectorBytes}},
          .inputs = {FloatVector("x", kX)},
          .outputs = {FloatVector("y", kY)},
          .states = {kTotal},
          .constants = {{kOnes, {reinterpret_cast<const char*>(kValues), sizeof(kValues)}}},
          .kernels = {BinaryKernel(backend, "add", "+"), BinaryKernel(backend, "subtract", "-"),
                      BinaryKernel(backend, "multiply", "*")},
          .operations = {BinaryOperation(kMultiply, kX, kOnes, kLeft),
                         BinaryOperation(kAdd, kTotal, kOnes, kTotal),
                         BinaryOperation(kSubtract, kLeft, kOnes, kLeft),
                         BinaryOperation(kAdd, kTotal, kTotal, kTotal),
                         BinaryOperation(kMultiply, kTotal, kOnes, kY)},
          .loops = std::move(loops)};
}

// Its second entry point, "scale", gives total * x.
Plan TwoEntryPoints(Backend backend) {
  Plan plan = CountingPlan(backend, {{1, 3, 1000, kAnyLeft}});
  plan.name = "count";
  const Region x = {4, 0, kVectorBytes};
  const Region y = {5, 0, kVectorBytes};
  plan.buffers.push_back({BufferRole::kInputs, kVectorBytes});
  plan.buffers.push_back({BufferRole::kOutputs, kVectorBytes});
  plan.other_entry_points = {{.name = "scale",
                              .inputs = {FloatVector("x", x)},
                              .outputs = {FloatVector("y", y)},
                              .operations = {BinaryOperation(kMultiply, kTotal, x, y)}},
                             {"odd", "it is too odd"}};
  return plan;
}

float FirstResult(Model& model, float x) { return InferFloats(model, {x, x, x, x}).at(0); }

class FeatureRunTest : public testing::TestWithParam<Backend> {};

INSTANTIATE_TEST_SUITE_P(Backends, FeatureRunTest, kEveryBackend, BackendName);

TEST_P(FeatureRunTest, LoopsRepeatNestAndFollowTheirConditions) {
  struct Case {
    std::vector<Loop> loops;
    float x, y;
  };
  for (const auto& [loops, x, y] : std::vector<Case>{
           {{{1, 2, 5}}, 0, 10},
           {{{1, 2, 5}, {3, 4, 3}}, 0, 40},
           {{{1, 3, 2}, {3, 4, 2}}, 0, 8},
           {{{0, 5, 2}, {0, 2, 3}, {3, 5, 2}}, 0, 60},
           {{{1, 3, 100, kAnyLeft}}, 7, 14},
           {{{1, 3, 100, kAnyLeft}}, 0, 0},
           {{{1, 3, 4, kAnyLeft}}, 7, 8},
           {{{1, 3, 100, kAnyLeft}, {1, 2, 3}}, 2, 12},
           {{{1, 3, 100, kAnyLeft}, {1, 2, 3}}, 0, 0},
           {{{0, 5, 2}, {1, 3, 100, kAnyLeft}}, 3, 18},
           {{{1, 5, 100, kAnyLeft}}, 2, 6},
       }) {
    ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(CountingPlan(GetParam(), loops)));
    for (const uint32_t limit : {0, 1, 3}) {
      model->LimitWorkInFlight(limit);
      ASSERT_OK(model->ResetState());
      EXPECT_EQ(FirstResult(*model, x), y) << "with a limit of " << limit;
    }
  }
}

TEST_P(FeatureRunTest, EntryPointsShareTheirStateAndOutliveEachOther) {
  ASSERT_OK_AND_ASSIGN(auto count, OpenAndLoad(TwoEntryPoints(GetParam())));
  ASSERT_OK_AND_ASSIGN(const auto scale, count->OpenEntryPoint("scale"));
  EXPECT_ERROR(count->OpenEntryPoint("odd"), "signature 'odd' cannot run: it is too odd");
  EXPECT_ERROR(count->OpenEntryPoint("other"), "has only 'count', 'scale', 'odd'");
  EXPECT_EQ(FirstResult(*count, 3), 6);
  EXPECT_EQ(FirstResult(*scale, 10), 60);
  EXPECT_EQ(scale->Profile(1).value().size(), 1);
  ASSERT_OK(scale->ResetState());
  EXPECT_EQ(FirstResult(*count, 1), 2);
  count.reset();
  EXPECT_EQ(FirstResult(*scale, 10), 20);
  EXPECT_EQ(FirstResult(*scale->OpenEntryPoint("count").value(), 1), 6);
}

TEST_P(FeatureRunTest, AnEntryPointWaitsForTheRunThatAnotherStarted) {
  ASSERT_OK_AND_ASSIGN(auto count, OpenAndLoad(TwoEntryPoints(GetParam())));
  ASSERT_OK_AND_ASSIGN(const auto scale, count->OpenEntryPoint("scale"));
  std::array<float, 4> x = {5, 5, 5, 5};
  std::array<float, 4> y = {};
  ASSERT_OK(count->BindInput(0, MemoryOf(x)));
  ASSERT_OK(count->BindOutput(0, MemoryOf(y)));
  ASSERT_OK(count->Start());
  EXPECT_EQ(FirstResult(*scale, 3), 30);
  EXPECT_TRUE(count->Wait(absl::ZeroDuration()).value());
  EXPECT_EQ(y[0], 10);
  ASSERT_OK(count->Start());
  count.reset();
  EXPECT_EQ(FirstResult(*scale, 1), 30);
}

TEST_P(FeatureRunTest, AKernelInAnotherBackEndsFormIsRefused) {
  const bool is_vulkan = GetParam() == Backend::kVulkan;
  Plan plan = TwoEntryPoints(GetParam());
  plan.kernels[0] = BinaryKernel(is_vulkan ? Backend::kOpenGl : Backend::kVulkan, "add", "+");
  EXPECT_ERROR(OpenAndLoad(plan), is_vulkan ? "SPIR-V module" : "it has no source");
}

}  // namespace
}  // namespace kiln
