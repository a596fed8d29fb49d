// The signatures of a .tflite file, from the compiler to a run.
#include <set>

#include "compiler/compiler.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/tuning/request.h"
#include "compiler/tuning/self_check.h"
#include "executor/checked_load.h"
#include "kiln/executor.hpp"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/self_check.h"
#include "tests/library/fixture.h"
#include "tests/service/models.h"

namespace kiln {
namespace {

Tensor Filled(float value, int64_t rows = 1) {
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, {rows, kSignatureWidth});
  std::ranges::fill(tensor.As<float>(), value);
  return tensor;
}

Tensor Plus(Tensor tensor, float amount) {
  for (float& value : tensor.As<float>()) value += amount;
  return tensor;
}

// Empty if it gives nothing.
Tensor Call(Model& model, const std::string& signature, const std::vector<Tensor>& inputs = {}) {
  const std::vector<Tensor> outputs =
      model.OpenEntryPoint(signature).value()->Infer(inputs).value();
  return outputs.empty() ? Tensor() : outputs[0];
}

// Two signatures on one variable, without a CALL_ONCE: "get" gives it, and "set" assigns it.
std::string GetAndSetModel(tflite::fb::TensorType type, const Shape& read, const Shape& assigned) {
  tflite::ModelWriter w;
  const auto handle = [&] {
    const auto options = tflite::fb::CreateVarHandleOptionsDirect(w.buffer(), "", "v");
    const int tensor = w.Apply("VAR_HANDLE", {}, options);
    w.tensor(tensor).type = tflite::fb::TensorType::RESOURCE;
    return tensor;
  };
  w.AddOperator("ASSIGN_VARIABLE", {handle(), w.Input(assigned, type)}, {}, {});
  w.AddSignature("set", w.EndSubgraph({}));
  w.AddSignature("idle", w.EndSubgraph({}));
  const int value = w.Add({.type = type, .shape = read});
  w.AddOperator("READ_VARIABLE", {handle()}, {value}, {});
  w.AddSignature("get", 0);
  return w.Finish({value});
}

class SignaturesTest : public AppTest, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override { Start(GetParam()); }

  absl::StatusOr<Plan> Build(const PlanOptions& options = {}) {
    KILN_ASSIGN_OR_RETURN(plan_file_, Compile(model_, target_, CompileOptionsOf(options)));
    return DecodePlan(plan_file_);
  }

  absl::StatusOr<std::unique_ptr<Model>> Prove(const PlanOptions& options = {}) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, Build(options));
    KILN_ASSIGN_OR_RETURN(const std::string check, ComputeSelfCheck(model_, options));
    return LoadAndCheck(*device_, plan, {check});
  }

  std::string model_ = SignaturesModel();
  std::string plan_file_;
  const Tensor x_ = Noise({1, kSignatureWidth}, 1);
};

INSTANTIATE_TEST_SUITE_P(Backends, SignaturesTest, testing::ValuesIn(kBackends),
                         [](const auto& info) { return Name(info.param); });

TEST_P(SignaturesTest, TheyShareTheirVariablesAndWeights) {
  for (const StorageType storage : {StorageType::kBuffer, StorageType::kTexture}) {
    ASSERT_OK_AND_ASSIGN(const auto model, Prove({{.storage = storage}}));
    constexpr uint64_t kMatrixBytes = kSignatureWidth * kSignatureWidth * sizeof(float);
    EXPECT_THAT(model->memory().constant_bytes,
                testing::AllOf(testing::Ge(kMatrixBytes), testing::Lt(kMatrixBytes * 1.1)));
    EXPECT_EQ(Call(*model, "read"), Filled(100));
    const Tensor product = model->Infer({{x_}}).value()[0];
    ExpectClose(Call(*model, "read"), Plus(x_, 100), 1e-5);
    Call(*model, "store", {Filled(7)});
    ExpectClose(Call(*model, "project", {x_}), Plus(product, 7), 1e-5);
    // Whichever signature runs first initialises the variable, and no other does so again.
    ASSERT_OK(model->ResetState());
    Call(*model, "store", {Filled(1)});
    Call(*model, "add", {Filled(2)});
    EXPECT_EQ(Call(*model, "read"), Filled(3));
    EXPECT_ERROR(model->OpenEntryPoint("broken"), "custom:Frobnicate");
  }
}

TEST_P(SignaturesTest, OneReadsWhatOnlyAnotherAssigns) {
  model_ = GetAndSetModel(tflite::fb::TensorType::INT64, {3}, {3});
  ASSERT_OK_AND_ASSIGN(const auto model, Prove());
  Tensor numbers = Tensor::Zeros(DataType::kInt64, {3});
  EXPECT_EQ(Call(*model, "get"), numbers);
  numbers.As<int64_t>()[1] = -(int64_t{5} << 40) + 3;
  Call(*model, "set", {numbers});
  Call(*model, "idle");
  EXPECT_EQ(Call(*model, "get"), numbers);
}

TEST_P(SignaturesTest, OneThatGivesAVariableAnotherShapeIsRefused) {
  model_ = GetAndSetModel(tflite::fb::TensorType::FLOAT32, {3}, {5});
  ASSERT_OK_AND_ASSIGN(const auto model, Prove());
  EXPECT_ERROR(model->OpenEntryPoint("set"), "[5] here, and ");
  EXPECT_OK(model->OpenEntryPoint("idle"));
}

TEST_P(SignaturesTest, EachTakesItsOwnShapesAndFormats) {
  const SignatureOptions own = {.input_shapes = {{"0", {3, kSignatureWidth}}},
                                .output_formats = {{"0", {.scale = {2}}}}};
  ASSERT_OK_AND_ASSIGN(const auto model, Prove({{.signatures = {{"project", own}}}}));
  EXPECT_EQ(Call(*model, "project", {Filled(0, 3)}), Filled(200, 3));
  EXPECT_EQ(Call(*model, "read"), Filled(100));
  EXPECT_ERROR(Build({{.signatures = {{"add", own}}}}), "but the model expects [1, 64]");
  EXPECT_ERROR(Build({{.signatures = {{"broken", {}}}}}), "signature 'broken': ");
  EXPECT_ERROR(Build({{.signatures = {{"other", {}}}}}), "there is no signature 'other'");
}

TEST_P(SignaturesTest, EachModelKeepsItsOwnGpuObjects) {
  const SignatureOptions on_gpu = {.output_formats = {{"0", {Buffers()}}}};
  ASSERT_OK_AND_ASSIGN(const auto model, Prove({{.signatures = {{"read", on_gpu}}}}));
  // The objects of another signature need not be bound.
  ASSERT_OK(model->Infer({{Filled(1)}}));
  std::vector<std::pair<std::unique_ptr<Model>, TensorObject>> readers;
  for (int i = 0; i < 2; ++i) {
    readers.emplace_back(model->OpenEntryPoint("read").value(), app_->MakeBuffer(Filled(0)));
    ASSERT_OK(readers[i].first->BindOutput(0, readers[i].second));
  }
  ASSERT_OK(readers[0].first->Run());
  ASSERT_OK(model->Infer({{Filled(1)}}));
  ASSERT_OK(readers[1].first->Run());
  for (int i = 0; i < 2; ++i) {
    Tensor seen = Filled(0);
    app_->Read(readers[i].second, 0, seen);
    EXPECT_EQ(seen, Filled(101.0F + static_cast<float>(i)));
  }
}

TEST_P(SignaturesTest, WeightsThatFillSeveralBuffersAreStoredOnce) {
  tflite::ModelWriter w;
  const auto layers = [&](int64_t rows) {
    int x = w.Input({rows, kSignatureWidth});
    for (uint32_t layer = 0; layer < 5; ++layer) {
      const Tensor matrix = Plus(Noise({kSignatureWidth, kSignatureWidth}, layer), 1e-4F);
      const std::vector<float> values(matrix.As<float>().begin(), matrix.As<float>().end());
      x = w.Apply("TANH", {w.Apply("FULLY_CONNECTED", {x, w.Floats(matrix.shape, values)},
                                   tflite::fb::CreateFullyConnectedOptions(w.buffer()))});
    }
    return x;
  };
  w.AddSignature("prefill", w.EndSubgraph({layers(8)}));
  model_ = w.Finish({layers(1)});
  target_.limits.buffer_bytes = 40 << 10;
  ASSERT_OK_AND_ASSIGN(
      const auto model,
      Prove({{.storage = StorageType::kBuffer, .usage = Usage::kFastSingleAnswer}}));
  EXPECT_EQ(model->memory().constant_bytes, 5 * kSignatureWidth * kSignatureWidth * sizeof(float));
}

TEST_P(SignaturesTest, BothKindsOfCheckFindAWrongKernelInALaterOne) {
  ASSERT_OK_AND_ASSIGN(Plan plan, Build());
  const std::array checks = {
      ComputeSelfCheck(model_, {}).value(),
      Compilation::Create(SharedBytes(model_), target_, {}).value().BuildKernelCheck().value()};
  for (const std::string& check : checks) EXPECT_OK(LoadAndCheck(*device_, plan, {check}));
  std::set<uint32_t> of_first;
  for (const GPUOperation& operation : plan.operations) of_first.insert(operation.kernel);
  for (GPUOperation& operation : plan.other_entry_points[0].operations) {
    if (!of_first.contains(operation.kernel)) operation.grid = {0, 1, 1};
  }
  EXPECT_ERROR(LoadAndCheck(*device_, plan, {checks[0]}), "signature 'project': output 0 fails");
  EXPECT_ERROR(LoadAndCheck(*device_, plan, {checks[1]}), "fails the self-check");

  EXPECT_FALSE(RefuseUncheckedEntryPoints(checks[0], plan));
  EXPECT_TRUE(RefuseUncheckedEntryPoints(EncodeMeasuredCheck({}, {}), plan));
  EXPECT_ERROR(SelectEntryPoint(plan, "project"), "cannot be proven");
}

TEST(SignatureApiTest, AnAppListsOpensAndRunsThem) {
  const sdk::Device device({.backend = KILN_BACKEND_CL});
  size_t size = 0;
  const auto* info = static_cast<const char*>(kiln_device_gpu_info(device.get(), &size));
  const std::string file =
      Compile(SignaturesModel(), DecodeGpuInfo({info, size}).value(), {}).value();
  std::optional<sdk::Model> first(std::in_place, sdk::Plan(file.data(), file.size()), &device);
  std::vector<std::string> names;
  for (const kiln_signature& signature : first->signatures()) names.emplace_back(signature.name);
  EXPECT_THAT(names, testing::ElementsAre("add", "project", "read", "store", "broken"));
  EXPECT_THAT(first->signatures()[4].refusal, testing::HasSubstr("Frobnicate"));
  EXPECT_THROW(first->OpenSignature("broken"), sdk::Error);

  sdk::Model project = first->OpenSignature("project");
  EXPECT_STREQ(project.inputs().at(0).alias, "rows");
  EXPECT_STREQ(project.outputs().at(0).alias, "sum");
  const Tensor fives = Filled(5);
  first->BindInput(0, sdk::CpuMemory(fives.bytes));
  first->Run();
  first.reset();
  const Tensor zeros = Filled(0);
  Tensor sum = Filled(0);
  project.BindInput(0, sdk::CpuMemory(zeros.bytes));
  project.BindOutput(0, sdk::CpuMemory(sum.bytes));
  project.Run();
  EXPECT_EQ(sum, Filled(105));
}

}  // namespace
}  // namespace kiln
