#include "executor/cl/driver_facts.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

TEST(DriverFacts, CommandBuffersAreForDriversKnownToRunThem) {
  const auto on_powervr = [](const char* driver) {
    return cl::MostKernelsInCommandBuffer("PowerVR", "PowerVR D-Series DXT-48-1536", driver);
  };
  for (const char* good : {"25.3@6908880", "25.3@6908881", "25.10@7000000", "26.1@1 (release)"})
    EXPECT_EQ(on_powervr(good), 32) << good;
  for (const char* other : {"25.3@6908879", "25.2@6999999", "1.13@5776728", "25.3", "26.x@1", ""})
    EXPECT_EQ(on_powervr(other), 0) << other;
  EXPECT_EQ(cl::MostKernelsInCommandBuffer("clvk", "Mali-G710", "3.0 CLVK on Vulkan"), 32);
  EXPECT_EQ(cl::MostKernelsInCommandBuffer("ARM Platform", "Mali-G710", "30.0@7000000"), 0);
}

TEST(DriverFacts, OnlyPowerVrsGe8SeriesAvoidsHalves) {
  EXPECT_TRUE(cl::AvoidsHalfArithmetic("PowerVR GE8320"));
  EXPECT_TRUE(cl::AvoidsHalfArithmetic("PowerVR Rogue GE8100"));
  EXPECT_FALSE(cl::AvoidsHalfArithmetic("PowerVR GM9446"));
  EXPECT_FALSE(cl::AvoidsHalfArithmetic("Mali-G610"));
}

}  // namespace
}  // namespace kiln
