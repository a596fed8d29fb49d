// What may be published, and whose devices a publisher's own check concerns.
#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/plan/self_check.h"
#include "tests/service/fleet_fixture.h"

namespace kiln {
namespace {

class PublishTest : public FleetTest {
 protected:
  // It expects what `oracle` gives.
  static std::string CheckFrom(const std::string& oracle, double tolerance = 0) {
    const std::vector<Tensor> inputs = SeededInputs({{{.shape = {1, 9, 9, 8}}}}, -1).value();
    const Graph graph = ImportModel(oracle, {}).value();
    return EncodeSelfCheck(inputs, Interpreter(graph).Run(inputs).value(), tolerance).value();
  }

  absl::StatusOr<v1::Published> PublishWith(const std::string& name, const std::string& model,
                                            const std::string& check) {
    EXPECT_OK(admin_.UploadFile("check", check));
    return Publish(name, model, "members { self_check: '" + Digest::Of(check).Hex() + "' }");
  }

  void FailOnTheDevice(const std::string& check) {
    is_wrong_ = [this, check](const Plan&) { return checks_run_.back() == check; };
  }
};

TEST_F(PublishTest, AModelThatNoDeviceCanCompileMovesNoTag) {
  Release(0);
  for (const Shape& shape : {Shape{4}, Shape{1, -1, -1, 3}}) {
    tflite::ModelWriter writer;
    const std::string model =
        writer.Finish({writer.Apply("custom:Twiddle", {writer.Input(shape)})});
    EXPECT_ERROR(Publish("net", model, "change { allow_signature_change: true }"), "Twiddle");
  }
  EXPECT_EQ(BootAndLoad().version, 1);
}

TEST_F(PublishTest, AModelWhoseShapesOnlyAppsKnowIsPublished) {
  tflite::ModelWriter writer;
  const int sum = writer.Apply("ADD", {writer.Input({1, -1}), writer.RandomFloats({77})});
  ASSERT_OK(Publish("net", writer.Finish({sum})));
  request_.options.input_shapes["0"] = {1, 77};
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
}

TEST_F(PublishTest, ACheckThatTheModelFailsIsRefusedAndLeavesNoTrace) {
  Release(0);
  EXPECT_ERROR(PublishWith("scratch", model_, CheckFrom(SmallModel(1))), "--check-output");
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
  EXPECT_ERROR(TryLoad("scratch"), "no model is published");
}

TEST_F(PublishTest, ACheckJudgesItsOwnVersionAndNoOtherOfTheSameFile) {
  Release(0);
  const std::string check = CheckFrom(model_);
  ASSERT_OK(PublishWith("scratch", model_, check));
  FailOnTheDevice(check);
  Boot();
  EXPECT_ERROR(TryLoad("scratch"), "output 0 is wrong");
  EXPECT_EQ(Load("net").choice, PlanChoice::kOffered);
}

TEST_F(PublishTest, TheSameFileWithACorrectedCheckReachesADeviceThatRefusedIt) {
  Release(1);
  BootAndLoad();
  const std::string too_strict = CheckFrom(model_, /*tolerance=*/1e-12);
  ASSERT_OK(PublishWith("net", model_, too_strict));
  FailOnTheDevice(too_strict);
  Load();
  EXPECT_ERROR(BootAndLoad().plan.warning, "using version 1 in place of 2");

  ASSERT_OK(PublishWith("net", model_, CheckFrom(model_)));
  Load();
  EXPECT_EQ(BootAndLoad().version, 3);
}

}  // namespace
}  // namespace kiln
