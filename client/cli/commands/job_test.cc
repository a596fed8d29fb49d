#include "client/cli/commands/job.h"

#include "client/cli/commands/devices.h"
#include "client/cli/commands/shapes.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using ShapeFlags = std::vector<std::string>;

// As in old PyTorch exports, names are numbers that are not positions.
const std::vector<DeclaredInput> kInputs = {{.name = "1", .shape = {-1, -1}},
                                            {.name = "0", .shape = {-1, 3}},
                                            {.name = "fixed", .shape = {2}}};

TEST(ShapesTest, FlagsWithoutNamesGoInOrderAndLeaveTheRestOpen) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Shape> shapes,
                       ApplyShapeFlags(kInputs, ShapeFlags{"4x5"}));
  EXPECT_EQ(shapes, (std::vector<Shape>{{4, 5}, {-1, 3}, {2}}));
  EXPECT_EQ(RequestedShapes(kInputs, shapes), (std::map<std::string, Shape>{{"1", {4, 5}}}));
  EXPECT_EQ(RequestedShapes(kInputs, {{-1, 5}, {2, 3}, {2}}),
            (std::map<std::string, Shape>{{"1", {1, 5}}, {"0", {2, 3}}}));
}

TEST(ShapesTest, ABoundReachesTheRequest) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Shape> shapes,
                       ApplyShapeFlags(kInputs, ShapeFlags{"..4,..1", "0=..8x3"}));
  EXPECT_EQ(RequestedShapes(kInputs, shapes),
            (std::map<std::string, Shape>{{"1", {-4, 1}}, {"0", {-8, 3}}}));
  EXPECT_ERROR(ApplyShapeFlags(kInputs, ShapeFlags{"fixed=..2"}), "takes no bound");
  EXPECT_ERROR(ApplyShapeFlags(kInputs, ShapeFlags{"1,..0"}), "not a shape");
}

TEST(ShapesTest, RefusesFlagsThatDoNotFit) {
  EXPECT_ERROR(ApplyShapeFlags(kInputs, ShapeFlags{"4,5", "1=4,6"}), "twice");
  EXPECT_ERROR(ApplyShapeFlags(kInputs, ShapeFlags{"fixed=3"}), "expects [2]");
  EXPECT_ERROR(ApplyShapeFlags(kInputs, ShapeFlags{"-1,5"}), "not a shape");
}

// A device whose kernels build with a smaller group limit than it declares. It runs nothing.
class CrampedDevice : public Device {
 public:
  explicit CrampedDevice(uint32_t built_limit) : built_limit_(built_limit) {}

  const GpuInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Model>> LoadWith(const Plan& plan,
                                                  const BinaryExchange& /*binaries*/) override {
    for (const GPUOperation& operation : plan.operations) {
      if (operation.work_group[0] > built_limit_) return GroupLimitError("cramped", built_limit_);
    }
    return absl::AbortedError(absl::StrCat("it fits groups of ", plan.target.limits.group_size));
  }

 private:
  GpuInfo info_{.limits = {.group_size = 1024}};
  uint32_t built_limit_;
};

TEST(LoadJobTest, AsksForSmallerGroupsUntilAPlanFits) {
  const ScratchFolder folder;
  const Flags flags{.cache_dir = folder.path(), .model = folder.path() / "model.tflite"};
  tflite::ModelWriter writer;
  ASSERT_OK(WriteFileAtomically(flags.model,
                                writer.Finish({writer.Apply("ABS", {writer.Input({512, 512})})})));
  ASSERT_OK_AND_ASSIGN(const Job job, Job::Open(flags));

  const auto cramped_to = [](uint32_t limit) {
    return [limit](std::optional<Backend>) { return std::make_unique<CrampedDevice>(limit); };
  };
  EXPECT_ERROR(job.Load(cramped_to(16)), "it fits groups of 16");
  EXPECT_ERROR(job.Load(cramped_to(0)), "cramped");
}

}  // namespace
}  // namespace kiln
