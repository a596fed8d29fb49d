// Debian's libonnx-testdata: all of it on the interpreter and OpenGL ES, and a sample on OpenCL,
// where PoCL is slow to build each program. run_suites runs the rest.
#include <sstream>

#include "plan_format/support/status_matchers.h"
#include "tests/conformance/suite.h"

namespace kiln::conformance {
namespace {

constexpr char kTestData[] = "/usr/share/libonnx-testdata/data/";

void ExpectPasses(const std::string& engine_name, const std::string& suite, int least,
                  Shard shard = {}) {
  ASSERT_OK_AND_ASSIGN(const Engine engine, OpenEngine(engine_name));
  std::ostringstream log;
  ASSERT_OK_AND_ASSIGN(const Tally tally, RunSuite(kTestData + suite, engine, shard, log));
  EXPECT_THAT(tally.failures, testing::IsEmpty());
  EXPECT_GE(tally.passed, least) << log.str();
}

// The counts are all that Kiln supports, so that a case that comes to be refused is noticed.
void ExpectAllPass(const std::string& engine_name) {
  ExpectPasses(engine_name, "node", 740);
  ExpectPasses(engine_name, "pytorch-converted", 82);
  ExpectPasses(engine_name, "pytorch-operator", 31);
}

TEST(Conformance, Interpreter) { ExpectAllPass("interpreter"); }

TEST(Conformance, OpenGl) { ExpectAllPass("gl"); }

TEST(Conformance, OpenClSample) {
  ExpectPasses("cl", "node", 70, {0, 9});
  ExpectPasses("cl", "pytorch-converted", 10, {0, 9});
}

}  // namespace
}  // namespace kiln::conformance
