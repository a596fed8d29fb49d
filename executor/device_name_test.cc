#include "executor/cl/device_name.h"

#include <gtest/gtest.h>

#include "plan_format/plan/verifier.h"

namespace kiln {
namespace {

TEST(DeviceName, AnOlderAdrenoHasItsModelAndStillRunsPlansWithout) {
  const std::string name = cl::DeviceName("QUALCOMM Adreno(TM)", "OpenCL 2.0 Adreno(TM) 630");
  EXPECT_EQ(name, "QUALCOMM Adreno(TM) 630");
  EXPECT_EQ(cl::DeviceName("QUALCOMM Adreno(TM) 740", "OpenCL 3.0 Adreno(TM) 740"),
            "QUALCOMM Adreno(TM) 740");
  EXPECT_EQ(cl::DeviceName("QUALCOMM Adreno(TM)", "OpenCL 2.0"), "QUALCOMM Adreno(TM)");
  const auto fits = [&](const char* target) {
    return CheckPlanFits({.target = {.vendor = "QUALCOMM", .name = target}},
                         {.vendor = "QUALCOMM", .name = name})
        .ok();
  };
  EXPECT_TRUE(fits("QUALCOMM Adreno(TM)"));
  EXPECT_FALSE(fits("QUALCOMM Adreno(TM) 650"));
}

}  // namespace
}  // namespace kiln
