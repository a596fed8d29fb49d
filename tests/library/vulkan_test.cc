// What only an app on Vulkan can do, through the C++ API.
#include <bit>

#include "compiler/graph/interpreter.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "kiln/executor.hpp"
#include "plan_format/plan/plan_file.h"
#include "tests/library/fixture.h"
#include "tests/library/vulkan_app.h"

namespace kiln {
namespace {

class VulkanTest : public AppTest {
 protected:
  void SetUp() override { Start(Backend::kVulkan); }

  VulkanApp& app() { return static_cast<VulkanApp&>(*app_); }

  InferenceOptions InBuffers() const {
    return {.input_formats = {{"0", {Buffers()}}}, .output_formats = {{"0", {Buffers()}}}};
  }

  // On a device that is lent with the features that the app's has.
  sdk::Model LoadThroughApi(const Graph& graph, const InferenceOptions& options) {
    const VulkanHandles own = device_->vulkan_handles();
    const kiln_vulkan_device lent = {
        own.instance,
        own.physical_device,
        own.device,
        own.queue,
        own.queue_family,
        (own.has_float16 ? uint32_t{KILN_VULKAN_FLOAT16} : 0) |
            (own.has_full_subgroups ? uint32_t{KILN_VULKAN_FULL_SUBGROUPS} : 0)};
    const sdk::Device device({.vulkan = &lent});
    EXPECT_EQ(device.backend(), KILN_BACKEND_VK);
    EXPECT_EQ(device.vulkan().features, lent.features);
    const std::string file = EncodePlan(CompilePlan(graph, options).value());
    return sdk::Model(sdk::Plan(file.data(), file.size()), &device);
  }

  // A picture and its mask, in new buffers.
  struct Frame {
    TensorObject mask;
    Tensor expected;
  };
  Frame BindFrame(sdk::Model& model, uint32_t seed) {
    const Tensor picture = Noise({1, 9, 7, 3}, seed);
    const TensorObject mask = app().MakeBuffer(Noise({1, 9, 7, 1}, 0));
    const auto describe = [](const TensorObject& object) {
      const auto [buffer, offset, size] = std::get<VulkanBuffer>(object);
      return kiln_vulkan_buffer{buffer, offset, size};
    };
    model.BindInput(0, sdk::VulkanBuffer(describe(app().MakeBuffer(picture))));
    model.BindOutput(0, sdk::VulkanBuffer(describe(mask)));
    return {mask, Interpreter(network_).Run({{picture}}).value()[0]};
  }

  void ExpectRight(const Frame& frame) {
    Tensor mask = frame.expected;
    app().Read(frame.mask, 0, mask);
    ExpectClose(mask, frame.expected, 1e-5);
  }

  vk::Owned<VkSemaphore> NewSemaphore() {
    const auto function = [&](const char* name) {
      return vk::api().vkGetInstanceProcAddr(VkInstance(device_->vulkan_handles().instance), name);
    };
    return vk::Create("make a semaphore", app().device(),
                      reinterpret_cast<PFN_vkCreateSemaphore>(function("vkCreateSemaphore")),
                      reinterpret_cast<PFN_vkDestroySemaphore>(function("vkDestroySemaphore")),
                      {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO})
        .value();
  }

  const Graph network_ = MaskNetwork();
};

TEST_F(VulkanTest, RunsInFlightKeepTheObjectsThatTheyHad) {
  sdk::Model model = LoadThroughApi(network_, InBuffers());
  std::vector<Frame> frames;
  for (uint32_t seed = 1; seed <= 5; ++seed) {
    frames.push_back(BindFrame(model, seed));
    model.Start();
  }
  for (const Frame& frame : frames) ExpectRight(frame);
}

TEST_F(VulkanTest, ARunTakesOneSemaphoreAndGivesAnother) {
  const vk::Owned<VkSemaphore> drawn = NewSemaphore();
  const vk::Owned<VkSemaphore> masked = NewSemaphore();
  const VulkanSemaphore before = {std::bit_cast<uint64_t>(drawn.get())};
  const VulkanSemaphore after = {std::bit_cast<uint64_t>(masked.get())};
  sdk::Model model = LoadThroughApi(network_, InBuffers());
  // A binary semaphore can be signalled again only once it has been waited for.
  for (const uint32_t limit : {0, 1, 0}) {
    model.LimitWorkInFlight(limit);
    const Frame frame = BindFrame(model, limit);
    ASSERT_OK(app().queue().Order({}, {&before, 1}));
    model.StartBetween({{before.semaphore}}, {{after.semaphore}});
    ASSERT_OK(app().queue().Order({&after, 1}, {}));
    ExpectRight(frame);
    EXPECT_TRUE(model.Wait());
  }
}

TEST_F(VulkanTest, RecordedRunsOutliveTheirModel) {
  std::vector<Frame> frames;
  std::vector<sdk::Recording> recordings;
  ASSERT_OK_AND_ASSIGN(VkCommandBuffer commands, app().commands().Record([&](VkCommandBuffer own) {
    sdk::Model model = LoadThroughApi(network_, InBuffers());
    for (const uint32_t seed : {1, 2}) {
      frames.push_back(BindFrame(model, seed));
      recordings.push_back(model.Record(own));
    }
    return absl::OkStatus();
  }));
  ASSERT_OK(app().queue().Submit({{commands, commands}}, nullptr));
  for (const Frame& frame : frames) ExpectRight(frame);
}

TEST_F(VulkanTest, ARunThatNeedsTheHostIsNotRecorded) {
  int never_used = 0;
  EXPECT_ERROR(Load(network_, {})->Record(&never_used), "'picture' is in CPU memory");
  GraphBuilder b;
  const NodeId rows = b.Input("rows", DataType::kInt32, {4});
  b.Output("y", DataType::kFloat32,
           Gather(b, b.Constant(Noise({5, 4}, 1)), rows, 0, Indices::kFromStart));
  EXPECT_ERROR(Load(std::move(b).Finish().value(), InBuffers())->Record(&never_used),
               "it reports failures");
}

TEST_F(VulkanTest, OneBufferHoldsAnInputAndAnOutputThatLieApart) {
  const std::unique_ptr<Model> model = Load(network_, InBuffers());
  const auto whole = std::get<VulkanBuffer>(app().MakeBuffer(Noise({1024}, 1)));
  const auto from = [&](uint64_t start) {
    return VulkanBuffer{whole.buffer, whole.offset + start, whole.size - start};
  };
  ASSERT_OK(model->BindInput(0, from(0)));
  EXPECT_ERROR(model->BindOutput(0, from(1)), "the offset must be a multiple");
  ASSERT_OK(model->BindOutput(0, from(512)));
  EXPECT_ERROR(model->Run(), "also bound to input 0");
  ASSERT_OK(model->BindOutput(0, from(768)));
  EXPECT_OK(model->Run());
}

TEST_F(VulkanTest, ALentDeviceHasOnlyTheFeaturesThatTheAppStates) {
  DeviceOptions options = app().Lend();
  options.vulkan->has_float16 = options.vulkan->has_full_subgroups = false;
  ASSERT_OK_AND_ASSIGN(const auto plain, Device::Open(options));
  EXPECT_FALSE(plain->info().has_half_arithmetic);
  EXPECT_EQ(plain->info().features.subgroup_size, 0);
  EXPECT_ERROR(plain->Load(CompilePlan(network_, {}).value()), "that this device lacks");
  options.vulkan->queue_family = 99;
  EXPECT_ERROR(Device::Open(options), "family cannot compute");
}

TEST_F(VulkanTest, AKernelTakesMoreOffsetsThanCanBePushed) {
  GraphBuilder b;
  std::vector<Tensor> inputs;
  NodeId sum = b.Scalar(0);
  while (inputs.size() < kMostPushedScalars + 3) {
    inputs.push_back(Noise({2, 8}, inputs.size()));
    sum = Add(b, sum, b.Input("x", DataType::kFloat32, {2, 8}));
    if (inputs.size() % 2 == 0) b.Output("y", DataType::kFloat32, sum);
  }
  const Graph graph = std::move(b).Finish().value();
  ASSERT_OK_AND_ASSIGN(const Plan plan, CompilePlan(graph, {}));
  ASSERT_TRUE(std::ranges::any_of(plan.operations, [](const GPUOperation& operation) {
    return operation.scalars.size() > kMostPushedScalars;
  }));
  const std::vector<Tensor> expected = Interpreter(graph).Run(inputs).value();
  const std::vector<Tensor> outputs = device_->Load(plan).value()->Infer(inputs).value();
  for (size_t i = 0; i < expected.size(); ++i) ExpectClose(outputs[i], expected[i], 1e-5);
}

TEST(OtherBackEndsTest, RefuseSemaphores) {
  const auto device = Device::Open({.backend = Backend::kOpenGl}).value();
  const auto model = device->Load({.target = {.backend = Backend::kOpenGl}}).value();
  const VulkanSemaphore semaphore = {1};
  EXPECT_ERROR(model->StartBetween({.signals = {&semaphore, 1}}), "need the Vulkan back end");
}

}  // namespace
}  // namespace kiln
