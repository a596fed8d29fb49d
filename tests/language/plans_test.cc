#include "compiler/compiler.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/features.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"
#include "tests/language/tiny_models.h"

namespace kiln {
namespace {

absl::StatusOr<Plan> PlanOf(const std::string& model, const CompileOptions& options,
                            const GpuInfo& gpu = {}) {
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create(SharedBytes(model), gpu, options));
  return compilation.PlanWithoutConstants();
}

GpuInfo Hopper() {
  return {.backend = Backend::kOpenCl,
          .vendor = "NVIDIA Corporation",
          .name = "NVIDIA H100",
          .compute_units = 132,
          .limits = {.group_size = 1024, .shared_bytes = 48 << 10, .bindings = 256}};
}

constexpr FusedLlama kWideLlama = {.heads = 8, .head = 64, .vocabulary = 16000, .positions = 1024};

TEST(LanguagePlans, HoldEachWeightOnceAndPacked) {
  const std::string llama = kWideLlama.Bytes();
  for (const GpuInfo& gpu : {GpuInfo(), Hopper()}) {
    ASSERT_OK_AND_ASSIGN(const Plan plan, PlanOf(llama, {}, gpu));
    std::vector<std::string> names;
    for (const EntryPoint& entry : EntryPointsOf(plan)) names.push_back(entry.name + entry.refusal);
    EXPECT_THAT(names, testing::ElementsAre("decode", "prefill_32", "prefill_128", "prefill_512",
                                            "sample", "logits"));
    EXPECT_LT(BufferBytes(plan, BufferRole::kConstants), 1.02 * llama.size());
    EXPECT_EQ(BufferBytes(plan, BufferRole::kCache), 2 * 2 * 4 * 1024 * 64 * 2 + 16000 * 4);
    EXPECT_ERROR(CheckFeatures(FeaturesOf(plan), {}), "'caches'");
  }
}

TEST(LanguagePlans, DecodeALayerInSixLaunches) {
  FusedLlama deeper = kWideLlama;
  deeper.layers += 3;
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanOf(kWideLlama.Bytes(), {}, Hopper()));
  ASSERT_OK_AND_ASSIGN(const Plan deeper_plan, PlanOf(deeper.Bytes(), {}, Hopper()));
  EXPECT_LE(deeper_plan.operations.size(), plan.operations.size() + size_t{3} * 6);
  // Only its two caches add checks.
  EXPECT_EQ(deeper_plan.checks.messages.size(), plan.checks.messages.size() + size_t{3} * 2);
}

TEST(LanguagePlans, StoreNothingOfTheCachesSizeBesideIt) {
  const std::string llama = FusedLlama{.head = 128, .positions = 16384}.Bytes();
  for (const CacheType cache : {CacheType::kF16, CacheType::kInt8}) {
    const auto arena = [&](uint32_t context) {
      return BufferBytes(PlanOf(llama, {.inference = {.context = context, .cache = cache}}).value(),
                         BufferRole::kArena);
    };
    EXPECT_LE(arena(16384), arena(1024) + uint64_t{16384} * 8);
  }
}

TEST(LanguagePlans, AreNotMadeForOptionsThatNameTheModelsOwnPorts) {
  CompileOptions options;
  for (const char* name : {"input_ids", "position_ids"}) options.import.input_shapes[name] = {1, 2};
  for (const char* name : {"past_key_values.0.key", "past_key_values.0.value"}) {
    options.import.input_shapes[name] = {1, kPlainHeads, 3, kPlainHead};
  }
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanOf(PlainDecoder().Bytes(), options));
  EXPECT_EQ(plan.inputs.size(), 4);
  EXPECT_EQ(plan.context, 0);
  options.inference.context = 16;
  EXPECT_ERROR(PlanOf(PlainDecoder().Bytes(), options), "no shapes");

  ASSERT_OK_AND_ASSIGN(const Plan signatures, PlanOf(LiteRtDecoder(), {}));
  EXPECT_EQ(signatures.inputs.size(), 5);
}

TEST(LanguagePlans, RefuseWhatACacheCannotDo) {
  const CompileOptions options = {.inference = {.context = 16}};
  onnx::TestModel other;
  other.Input("x", {1}).Node("Neg", {"x"}, {"y"}).proto().set_ir_version(8);
  EXPECT_ERROR(PlanOf(other.Bytes(), options), "for a language model");
  EXPECT_ERROR(PlanOf(MergedDecoder(), options), "'encoder_hidden_states' has the dynamic shape");

  EXPECT_ERROR(PlanOf(PlainDecoder().Input("past_conv.0", {1, 4, 3}).Bytes(), options),
               "a past other than keys and values");
  CompileOptions cut = options;
  cut.inference.signatures[kSample].outputs = {"word"};
  EXPECT_ERROR(PlanOf(PlainDecoder().Bytes(), cut), "takes no shapes or outputs");

  const auto with_renamed = [](const std::string& name) {
    onnx::TestModel model = PlainDecoder();
    for (auto& node : *model.proto().mutable_graph()->mutable_node()) {
      std::ranges::replace(*node.mutable_input(), name, std::string("old"));
      std::ranges::replace(*node.mutable_output(), name, std::string("old"));
    }
    return model;
  };
  const std::string changed =
      with_renamed("present.0.key").Node("Neg", {"old"}, {"present.0.key"}).Bytes();
  EXPECT_ERROR(PlanOf(changed, options), "with the new tokens");
  const std::string peeking =
      with_renamed("logits")
          .Node("ReduceMax", {"past_key_values.0.key"}, {"peak"}, {{"keepdims", 0}})
          .Node("Add", {"old", "peak"}, {"logits"})
          .Bytes();
  EXPECT_ERROR(PlanOf(peeking, options), "other than by adding to it");
}

}  // namespace
}  // namespace kiln
