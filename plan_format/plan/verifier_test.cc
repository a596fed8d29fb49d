#include "plan_format/plan/verifier.h"

#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

struct Fault {
  void (*apply)(Plan&);
  const char* message;
};

void ExpectRefused(std::initializer_list<Fault> faults, const Plan& valid = SamplePlan()) {
  for (const Fault& fault : faults) {
    Plan plan = valid;
    fault.apply(plan);
    EXPECT_ERROR(VerifyPlan(plan), fault.message);
  }
}

TEST(VerifyPlanTest, AcceptsTheSample) { EXPECT_OK(VerifyPlan(SamplePlan())); }

TEST(VerifyPlanTest, ChecksEnumerations) {
  ExpectRefused({
      {[](Plan& p) { p.target.backend = Backend{3}; }, "target: unknown back end"},
      {[](Plan& p) { p.precision = Precision{3}; }, "unknown precision"},
      {[](Plan& p) { p.operations[1].precision = Precision{3}; }, "operation 1: unknown precision"},
      {[](Plan& p) { p.buffers[2].role = BufferRole{5}; }, "buffer 2: unknown role"},
      {[](Plan& p) { p.inputs[0].type = DataType{12}; }, "input 0: unknown type"},
      {[](Plan& p) { p.inputs[0].storage = DataType::kInt16; }, "cannot store int16"},
  });
}

TEST(VerifyPlanTest, ChecksRegions) {
  ExpectRefused({
      {[](Plan& p) { p.buffers[2].size = 100; }, "size 100 is not a multiple of 16"},
      {[](Plan& p) { p.states[0].buffer = 4; }, "state 0: there is no buffer 4"},
      {[](Plan& p) { p.states[0].size = 33; }, "33 bytes at offset 64 overrun buffer 2"},
      {[](Plan& p) { p.states[0].offset = UINT64_MAX - 15; }, "overrun buffer 2"},
      {[](Plan& p) { p.states[0].offset = 4; }, "offset 4 is not a multiple of 16"},
      {[](Plan& p) { p.outputs[0].region.buffer = 1; }, "output 0: buffer 1 is constant"},
      {[](Plan& p) { p.constants[0].region.buffer = 2; }, "buffer 2 is not constant"},
      {[](Plan& p) { p.constants[1].data = "four"; }, "its data has 4 bytes"},
  });
}

TEST(VerifyPlanTest, ChecksHighWordsAndVerdicts) {
  ExpectRefused({
      {[](Plan& p) { p.outputs[0].high_words.size = 8; }, "output 0: its words need 4 bytes"},
      {[](Plan& p) { p.inputs[0].high_words = p.inputs[0].region; }, "only int32 words"},
      {[](Plan& p) { p.checks.messages.emplace_back(); }, "checks: its words need 8 bytes"},
      {[](Plan& p) {
         p.checks.region = {1, 0, 4};
       },
       "checks: buffer 1 is constant"},
  });
}

TEST(VerifyPlanTest, ChecksShapes) {
  ExpectRefused({
      {[](Plan& p) { p.inputs[0].shape = {13}; }, "take 26 bytes, but its region has 24"},
      {[](Plan& p) {
         p.inputs[0].shape = {-3, -4};
       },
       "negative extent"},
      {[](Plan& p) {
         p.inputs[0].shape = {1LL << 32, 1LL << 32};
       },
       "too large"},
  });
}

TEST(VerifyPlanTest, ChecksKernelsAndOperations) {
  ExpectRefused({
      {[](Plan& p) { p.kernels[0].name = "a b"; }, "not an identifier"},
      {[](Plan& p) { p.kernels[1].source = ""; }, "kernel 1: it has no source"},
      {[](Plan& p) {
         p.target.backend = Backend::kOpenCl;
         p.kernels[1].name = "first";
       },
       "two kernels are called first"},
      {[](Plan& p) { p.operations[0].buffers.push_back(4); }, "binding 3: there is no buffer 4"},
      {[](Plan& p) {
         p.operations[0].buffers = {1, 2};
       },
       "read 0: buffer 0 is not bound"},
      {[](Plan& p) { p.operations[1].buffers = {2}; }, "write 0: buffer 3 is not bound"},
      {[](Plan& p) { p.operations[0].reads[0].size = 48; }, "read 0: 48 bytes"},
      {[](Plan& p) {
         p.operations[0].writes[0] = {1, 0, 16};
       },
       "write 0: buffer 1 is constant"},
      {[](Plan& p) {
         p.operations[0].work_group = {0, 1, 1};
       },
       "work group is empty"},
      {[](Plan& p) {
         p.operations[0].work_group = {8, 8, 1};
       },
       "not one-dimensional"},
  });
}

TEST(VerifyPlanTest, ChecksTheTargetsLimits) {
  ExpectRefused({
      {[](Plan& p) { p.target.limits.group_size = 63; }, "needs 64 threads in a work group"},
      {[](Plan& p) { p.target.limits.shared_bytes = 1023; }, "needs 1024 bytes of shared memory"},
      {[](Plan& p) { p.target.limits.bindings = 2; }, "needs 3 bindings"},
      {[](Plan& p) { p.target.limits.buffer_bytes = 64; }, "buffer 2: needs 96 bytes"},
      {[](Plan& p) { p.target.limits.groups_per_axis = 4; }, "needs 5 work groups on an axis"},
      {[](Plan& p) { p.target.limits.loop_iterations = 11; }, "needs 12 loop iterations"},
  });
  Plan plan = SamplePlan();
  plan.target.limits = {64, 1024, 3, 96, 5, 12};
  EXPECT_OK(VerifyPlan(plan));
}

// The sample's input as the app's texture.
Plan WithTexture() {
  Plan plan = SamplePlan();
  plan.buffers[0] = {BufferRole::kInputs, 32, StorageType::kTexture, DataType::kFloat16, 2};
  plan.inputs[0] = {"image",    DataType::kFloat16, {1, 2, 2, 3},          DataType::kFloat16,
                    {0, 0, 32}, Layout::kHwdc4,     ObjectType::kGlTexture};
  plan.flush.waits_for_previous_run = true;
  plan.storage = StorageType::kTexture;
  return plan;
}

TEST(VerifyPlanTest, ChecksImagesAndTheCallersObjects) {
  const std::string file = EncodePlan(WithTexture());
  EXPECT_EQ(DecodePlan(file).value(), WithTexture());
  ExpectRefused(
      {
          {[](Plan& p) { p.buffers[0].width = 0; }, "whole rows"},
          {[](Plan& p) { p.buffers[0].channel = DataType::kInt32; }, "an image cannot hold int32"},
          {[](Plan& p) { p.buffers[0].type = StorageType::kImageBuffer; }, "needs OpenCL"},
          {[](Plan& p) { p.buffers[0].width = 4; }, "does not have its layout and type"},
          {[](Plan& p) { p.inputs[0].object = ObjectType::kClImage; }, "cannot be a cl-image"},
          {[](Plan& p) { p.outputs.push_back(p.inputs[0]); }, "needs a buffer of its own"},
          {[](Plan& p) { p.operations[0].reads[0].size = 4; }, "whole texels"},
          {[](Plan& p) { p.operations[0].writes.push_back(p.inputs[0].region); },
           "both reads and writes image 0"},
          {[](Plan& p) { p.target.limits.texture_side = 1; }, "needs 2 texels along a side"},
          {[](Plan& p) { p.target.limits.read_images = 0; }, "needs 1 images to read"},
      },
      WithTexture());
}

TEST(CheckPlanFitsTest, NeedsTheSameModelOfDeviceButNotTheSameDriver) {
  const Plan plan = SamplePlan();
  GpuInfo device = plan.target;
  device.driver = {"newer"};
  EXPECT_OK(CheckPlanFits(plan, device));
  device.name = "Mali-G71";
  EXPECT_EQ(CheckPlanFits(plan, device).code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_ERROR(CheckPlanFits(plan, device),
               R"("Mali-G610" (ARM, gl), but this device is "Mali-G71" (ARM, gl))");
}

TEST(CheckPlanFitsTest, AGenericPlanNeedsOnlyTheBackendAndTheLimits) {
  Plan plan = SamplePlan();
  plan.target.vendor = "";
  GpuInfo device{.backend = Backend::kOpenGl, .vendor = "Qualcomm", .name = "Adreno"};
  EXPECT_OK(CheckPlanFits(plan, device));
  device.limits.group_size = 32;
  EXPECT_ERROR(CheckPlanFits(plan, device),
               "needs 64 threads in a work group, but the limit is 32");
  EXPECT_ERROR(CheckPlanFits(plan, {.backend = Backend::kOpenCl}), "but this device is");
}

}  // namespace
}  // namespace kiln
