#include "plan_format/device/gpu_info.h"

#include <random>
#include <set>

#include "plan_format/device/gpu_info_json.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

GpuInfo SampleGpu() {
  GpuInfo gpu = SamplePlan().target;
  gpu.driver = {"OpenGL ES 3.2", "r32p1 \"é\""};
  return gpu;
}

TEST(GpuInfoTest, RoundTripsThroughBothEncodings) {
  ASSERT_OK_AND_ASSIGN(const GpuInfo decoded, DecodeGpuInfo(EncodeGpuInfo(SampleGpu())));
  EXPECT_EQ(decoded, SampleGpu());
  ASSERT_OK_AND_ASSIGN(const GpuInfo parsed, GpuInfoFromJson(GpuInfoToJson(SampleGpu())));
  EXPECT_EQ(parsed, SampleGpu());
}

TEST(GpuInfoTest, DecodingRefusesWhatNoDeviceSends) {
  EXPECT_ERROR(DecodeGpuInfo(""), "the size of the GpuInfo is 0");
  EXPECT_ERROR(DecodeGpuInfo(std::string(100, 'x')), "damaged");
  EXPECT_ERROR(DecodeGpuInfo(EncodeGpuInfo({.limits = {.group_size = 0}})), "group_size is 0");
}

TEST(GpuInfoTest, CorruptionIsRefusedOrGivesAValidDevice) {
  std::mt19937 random(1);
  const std::string bytes = EncodeGpuInfo(SampleGpu());
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    const absl::StatusOr<GpuInfo> gpu = DecodeGpuInfo(damaged);
    refused += gpu.ok() ? 0 : 1;
    if (gpu.ok()) {
      EXPECT_OK(GpuInfoFromJson(GpuInfoToJson(*gpu)));
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(GpuInfoTest, EveryFieldButTheDriverChangesTheClass) {
  const std::vector<void (*)(GpuInfo&)> changes = {
      [](GpuInfo& gpu) { gpu.backend = Backend::kOpenCl; },
      [](GpuInfo& gpu) { gpu.vendor += "x"; },
      [](GpuInfo& gpu) { gpu.name += "x"; },
      [](GpuInfo& gpu) { gpu.is_cpu = false; },
      [](GpuInfo& gpu) { ++gpu.compute_units; },
      [](GpuInfo& gpu) { ++gpu.preferred_group_multiple; },
      [](GpuInfo& gpu) { ++gpu.limits.group_size; },
      [](GpuInfo& gpu) { ++gpu.limits.shared_bytes; },
      [](GpuInfo& gpu) { ++gpu.limits.bindings; },
      [](GpuInfo& gpu) { gpu.limits.buffer_bytes *= 2; },
      [](GpuInfo& gpu) { ++gpu.limits.groups_per_axis; },
      [](GpuInfo& gpu) { ++gpu.limits.loop_iterations; },
  };
  std::set<std::string> classes = {DeviceClass(SampleGpu())};
  for (const auto change : changes) {
    GpuInfo gpu = SampleGpu();
    change(gpu);
    classes.insert(DeviceClass(gpu));
  }
  EXPECT_EQ(classes.size(), changes.size() + 1);
  EXPECT_EQ(DeviceClass(SampleGpu()), DeviceClass(SamplePlan().target));
}

TEST(GpuInfoTest, FeaturesTravelAndLeaveTheClassAlone) {
  GpuInfo gpu = SampleGpu();
  EXPECT_THAT(GpuInfoToJson(gpu), testing::Not(testing::HasSubstr("features")));
  gpu.features = {32, true, false, true, false, true, {{16, 8, 32, "int8", "int32"}}};
  EXPECT_EQ(DecodeGpuInfo(EncodeGpuInfo(gpu)).value(), gpu);
  EXPECT_EQ(GpuInfoFromJson(GpuInfoToJson(gpu)).value(), gpu);
  EXPECT_EQ(DeviceClass(gpu), DeviceClass(SampleGpu()));
  gpu.features.subgroup_size = 24;
  EXPECT_ERROR(Validate(gpu), "subgroup_size is no power of two");
}

TEST(GpuInfoJsonTest, ReadsAFileAsAnEditorSavesIt) {
  ASSERT_OK_AND_ASSIGN(const GpuInfo gpu,
                       GpuInfoFromJson("\xEF\xBB\xBF{\r\n  \"backend\": \"gl\", // assumed\r\n"
                                       "  \"limits\": {\"bindings\": 8}\r\n}\r\n"));
  EXPECT_EQ(gpu, (GpuInfo{.backend = Backend::kOpenGl, .limits = {.bindings = 8}}));
}

TEST(GpuInfoJsonTest, NamesTheMistake) {
  const auto with = [](const std::string& member) {
    return GpuInfoFromJson(R"({"backend": "cl", )" + member + "}");
  };
  EXPECT_ERROR(GpuInfoFromJson(""), "not JSON");
  EXPECT_ERROR(GpuInfoFromJson("{\n\"backend\" \"cl\"}"), "line 2");
  EXPECT_ERROR(GpuInfoFromJson("[]"), "expected an object");
  EXPECT_ERROR(GpuInfoFromJson("{}"), "\"backend\" is missing");
  EXPECT_ERROR(GpuInfoFromJson(R"({"backend": "metal"})"), R"(expected "cl", "gl" or "vk")");
  EXPECT_ERROR(with(R"("limits": {"groupsize": 1})"), "limits: unknown key \"groupsize\"");
  EXPECT_ERROR(with(R"("limits": {"group_size": 0})"), "limits.group_size is 0");
  EXPECT_ERROR(with(R"("compute_units": -1)"), "compute_units: expected a whole number");
  EXPECT_ERROR(with(R"("compute_units": 4294967296)"), "from 0 to 4294967295");
  EXPECT_ERROR(with(R"("is_cpu": "no")"), "expected true or false");
  EXPECT_ERROR(with(R"("name": )" + std::string(20000, '[') + std::string(20000, ']')),
               "name: expected a string");
}

}  // namespace
}  // namespace kiln
