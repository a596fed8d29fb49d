// Debian's libonnx-testdata: all of it on the interpreter and OpenGL ES, and a sample on OpenCL,
// where PoCL is slow to build each program. run_suites runs the rest.
#include <sstream>

#include "plan_format/support/status_matchers.h"
#include "tests/conformance/suite.h"

namespace kiln::conformance {
namespace {

constexpr char kTestData[] = "/usr/share/libonnx-testdata/data/";

// Debian's copies of these cases have errors that ONNX has since corrected: see docs/operators.md.
// Kiln's element is ONNX Runtime's.
constexpr char kUnpoolDiffers[] =
    "test_maxunpool_export_with_output_shape: output 0: element 5 is 5, not 0";
constexpr char kCubicDiffers[] =
    "test_resize_downsample_scales_cubic_align_corners: output 0: element 1 is 2.5, not 2.39519";
constexpr char kLinearDiffers[] =
    "test_resize_downsample_scales_linear_align_corners: output 0: element 1 is 4, not 3.14286";

void ExpectPasses(const std::string& engine_name, const std::string& suite, int least,
                  const std::vector<std::string>& differences = {}, Shard shard = {}) {
  ASSERT_OK_AND_ASSIGN(const Engine engine, OpenEngine(engine_name));
  std::ostringstream log;
  ASSERT_OK_AND_ASSIGN(const Tally tally, RunSuite(kTestData + suite, engine, shard, log));
  EXPECT_EQ(tally.failures, differences);
  EXPECT_GE(tally.passed, least) << log.str();
}

// The counts are all that Kiln supports, so that a case that comes to be refused is noticed.
void ExpectWholeSuites(const std::string& engine_name) {
  ExpectPasses(engine_name, "node", 851, {kUnpoolDiffers, kCubicDiffers, kLinearDiffers});
  ExpectPasses(engine_name, "pytorch-converted", 82);
  ExpectPasses(engine_name, "pytorch-operator", 30);
}

TEST(Conformance, Interpreter) { ExpectWholeSuites("interpreter"); }

// Dead elements are huge on the interpreter, and NaN on a device.
int CountBoundedPasses(const std::string& engine_name, const Bounds& bounds, Shard shard = {}) {
  const Engine engine = OpenEngine(engine_name).value();
  int passed = 0;
  for (const std::string suite : {"node", "pytorch-converted", "pytorch-operator"}) {
    std::ostringstream log;
    const Tally tally = RunSuite(kTestData + suite, engine, shard, log, bounds).value();
    EXPECT_THAT(tally.failures, testing::IsSubsetOf({kCubicDiffers, kLinearDiffers}))
        << "axis " << bounds.axis.value_or(-1) << " from the last";
    passed += tally.passed;
  }
  return passed;
}

TEST(Conformance, BoundedAxesGiveTheSameOrAreRefused) {
  int passed = 0;
  for (const bool is_of_first_input : {false, true}) {
    passed += CountBoundedPasses("interpreter", {{}, is_of_first_input});
    for (int axis = 0; axis < 4; ++axis) {
      passed += CountBoundedPasses("interpreter", {axis, is_of_first_input});
    }
  }
  EXPECT_GE(passed, 5040);
}

TEST(Conformance, BoundedAxesOnDevices) {
  EXPECT_GE(CountBoundedPasses("gl", {}, {0, 5}), 136);
  EXPECT_GE(CountBoundedPasses("vk", {}, {0, 5}), 136);
  EXPECT_GE(CountBoundedPasses("cl", {}, {1, 41}), 15);
}

TEST(Conformance, OpenGl) { ExpectWholeSuites("gl"); }

TEST(Conformance, Vulkan) { ExpectWholeSuites("vk"); }

TEST(Conformance, OpenClSample) {
  ExpectPasses("cl", "node", 70, {kCubicDiffers}, {0, 9});
  ExpectPasses("cl", "pytorch-converted", 10, {}, {0, 9});
}

}  // namespace
}  // namespace kiln::conformance
