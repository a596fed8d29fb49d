// What the executor asks of a driver, and what it does when that fails. The real driver runs, with
// single functions replaced.
#include <array>
#include <atomic>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "executor/cl/api.h"
#include "executor/gl/api.h"
#include "executor/test_support.h"
#include "executor/vk/api.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

// Until the result is destroyed.
template <typename Function, typename Replacement>
auto Replace(Function* const& entry, Replacement replacement) {
  auto& writable = const_cast<Function*&>(entry);
  return absl::Cleanup(
      [&writable, real = std::exchange(writable, replacement)] { writable = real; });
}

class DriverFaultTest : public testing::Test {
 protected:
  void Open(Backend backend) {
    plan_ = ExamplePlan(backend);
    ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = backend}));
    if (backend == Backend::kOpenCl) real_cl_ = cl::api();
    if (backend == Backend::kOpenGl) real_gl_ = gl::api();
    if (backend == Backend::kVulkan) real_vk_ = vk::api();
  }

  // As on a driver without command buffers.
  std::unique_ptr<Model> LoadWithoutExtensions() {
    const auto none = Replace(cl::api().clGetExtensionFunctionAddressForPlatform,
                              [](auto...) -> void* { return nullptr; });
    return Load();
  }

  std::unique_ptr<Model> Load() {
    std::unique_ptr<Model> model = device_->Load(plan_).value();
    ExpectComputesExample(*model);
    return model;
  }

  bool HasCommandBuffers() const {
    auto* const device =
        cl::Query<cl_device_id>(cl::api().clGetCommandQueueInfo,
                                cl_command_queue(device_->cl_handles().queue), CL_QUEUE_DEVICE);
    return cl::QueryText(cl::api().clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS)
               .find("cl_khr_command_buffer") != std::string::npos;
  }

  // A letter for each call of a run: Kernel, Flush, Marker, Wait for an event, and wait for All.
  std::string ClCallsOfRun(Model& model) {
    calls_.clear();
    const cl::Api& api = cl::api();
    const auto kernel = Replace(api.clEnqueueNDRangeKernel, [](auto... given) {
      return calls_ += 'K', real_cl_.clEnqueueNDRangeKernel(given...);
    });
    const auto flush = Replace(
        api.clFlush, [](auto... given) { return calls_ += 'F', real_cl_.clFlush(given...); });
    const auto marker = Replace(api.clEnqueueMarkerWithWaitList, [](auto... given) {
      return calls_ += 'M', real_cl_.clEnqueueMarkerWithWaitList(given...);
    });
    const auto wait = Replace(api.clWaitForEvents, [](auto... given) {
      return calls_ += 'W', real_cl_.clWaitForEvents(given...);
    });
    const auto all = Replace(
        api.clFinish, [](auto... given) { return calls_ += 'A', real_cl_.clFinish(given...); });
    EXPECT_OK(model.Run());
    return calls_;
  }

  void ExpectAllLostButLoadable(Model& model, Model& neighbour) {
    EXPECT_TRUE(IsDeviceLost(model.Run()));
    EXPECT_TRUE(IsDeviceLost(neighbour.GetOutput(0).status()));
    Load();
  }

  static inline cl::Api real_cl_;
  static inline gl::Api real_gl_;
  static inline vk::Api real_vk_;
  static inline std::string calls_;
  Plan plan_;
  std::unique_ptr<Device> device_;
};

TEST_F(DriverFaultTest, TheFlushPolicyComesFromThePlan) {
  Open(Backend::kOpenCl);
  EXPECT_EQ(ClCallsOfRun(*LoadWithoutExtensions()), "KKKA");
  plan_.flush = {.every_operations = 2, .waits_for_previous_run = true};
  EXPECT_EQ(ClCallsOfRun(*LoadWithoutExtensions()), "WMKKFKA");
}

TEST_F(DriverFaultTest, ALimitedRunWaitsAfterEachBatch) {
  Open(Backend::kOpenCl);
  const auto model = LoadWithoutExtensions();
  model->LimitWorkInFlight(2);
  EXPECT_EQ(ClCallsOfRun(*model), "KKAKA");
}

TEST_F(DriverFaultTest, AnOpenClRunThatMissesItsDeadlineCanBeWaitedFor) {
  Open(Backend::kOpenCl);
  const auto model = Load();
  const auto never_done = [](cl_event, cl_event_info, size_t, void* state, size_t*) {
    *static_cast<cl_int*>(state) = CL_RUNNING;
    return CL_SUCCESS;
  };
  std::array<float, 4> y = {};
  ASSERT_OK(model->BindOutput(0, MemoryOf(y)));
  {
    const auto stuck = Replace(cl::api().clGetEventInfo, never_done);
    EXPECT_TRUE(absl::IsDeadlineExceeded(model->RunWithin(absl::Milliseconds(5))));
    EXPECT_FALSE(model->Wait(absl::ZeroDuration()).value());
    EXPECT_THAT(y, testing::Each(0));
  }
  EXPECT_TRUE(model->Wait(absl::Minutes(1)).value());
  EXPECT_THAT(y, ElementsAre(21, 64, 129, 216));
}

TEST_F(DriverFaultTest, AnOpenGlRunThatMissesItsDeadlineCanBeWaitedFor) {
  Open(Backend::kOpenGl);
  const auto model = Load();
  {
    const auto stuck =
        Replace(gl::api().glClientWaitSync, [](auto...) -> GLenum { return GL_TIMEOUT_EXPIRED; });
    EXPECT_TRUE(absl::IsDeadlineExceeded(model->RunWithin(absl::Milliseconds(5))));
  }
  EXPECT_TRUE(model->Wait(absl::Minutes(1)).value());
}

TEST_F(DriverFaultTest, ALostOpenClDeviceGetsANewContext) {
  Open(Backend::kOpenCl);
  const auto model = Load();
  const auto neighbour = Load();
  const ClHandles before = device_->cl_handles();
  {
    const auto fault = Replace(cl::api().clFinish, [](cl_command_queue queue) {
      return real_cl_.clFinish(queue), CL_OUT_OF_RESOURCES;
    });
    EXPECT_TRUE(IsDeviceLost(model->Run()));
  }
  ExpectAllLostButLoadable(*model, *neighbour);
  EXPECT_NE(device_->cl_handles().context, before.context);
}

TEST_F(DriverFaultTest, ALostOpenGlDeviceGetsANewContext) {
  Open(Backend::kOpenGl);
  const auto model = Load();
  const auto neighbour = Load();
  {
    const auto fault =
        Replace(gl::api().glGetError, []() -> GLenum { return GL_CONTEXT_LOST_KHR; });
    EXPECT_TRUE(IsDeviceLost(model->Run()));
  }
  ExpectAllLostButLoadable(*model, *neighbour);
}

TEST_F(DriverFaultTest, AFailedLaunchLosesOnlyItsRun) {
  Open(Backend::kOpenCl);
  const auto model = LoadWithoutExtensions();
  {
    const auto fault =
        Replace(cl::api().clEnqueueNDRangeKernel, [](auto...) { return CL_OUT_OF_HOST_MEMORY; });
    EXPECT_TRUE(absl::IsResourceExhausted(model->Run()));
  }
  ExpectComputesExample(*model);
}

TEST_F(DriverFaultTest, AnOpenClKernelWithASmallerGroupLimitSaysWhich) {
  Open(Backend::kOpenCl);
  const auto three = [](cl_kernel, cl_device_id, cl_kernel_work_group_info property, size_t,
                        void* value, size_t*) {
    if (property == CL_KERNEL_WORK_GROUP_SIZE) *static_cast<size_t*>(value) = 3;
    return CL_SUCCESS;
  };
  const auto limit = Replace(cl::api().clGetKernelWorkGroupInfo, three);
  EXPECT_OK(device_->Load(plan_)) << "a launch has the last word";
  const auto refusal =
      Replace(cl::api().clEnqueueNDRangeKernel, [](auto...) { return CL_INVALID_WORK_GROUP_SIZE; });
  EXPECT_EQ(GroupLimitOf(device_->Load(plan_).status()), 3);
}

TEST_F(DriverFaultTest, AShaderThatCompilesButDoesNotLinkAsksForHalfTheGroup) {
  Open(Backend::kOpenGl);
  const auto refusal = Replace(gl::api().glLinkProgram, [](GLuint) {});
  EXPECT_EQ(GroupLimitOf(device_->Load(plan_).status()), kThreads / 2);
}

TEST_F(DriverFaultTest, OpenClReplaysACommandBufferIfItHasThem) {
  Open(Backend::kOpenCl);
  EXPECT_EQ(ClCallsOfRun(*Load()), HasCommandBuffers() ? "A" : "KKKA");
}

TEST_F(DriverFaultTest, CommandBuffersAreShortOnClvkAndUnusedOnAnUnknownDriver) {
  Open(Backend::kOpenCl);
  // Repeating the first two launches leaves the result as it is.
  const std::vector<GPUOperation> pair(plan_.operations.begin(), plan_.operations.end() - 1);
  while (plan_.operations.size() < 65)
    plan_.operations.insert(plan_.operations.begin(), pair.begin(), pair.end());
  plan_.flush.every_operations = 40;
  static std::string platform;
  const auto renamed =
      Replace(cl::api().clGetPlatformInfo,
              [](cl_platform_id, cl_platform_info, size_t room, void* text, size_t* size) {
                if (size != nullptr) *size = platform.size() + 1;
                if (text != nullptr) platform.copy(static_cast<char*>(text), room);
                return CL_SUCCESS;
              });
  platform = "ARM Platform";
  const std::string one_by_one = std::string(40, 'K') + "F" + std::string(25, 'K') + "A";
  EXPECT_EQ(ClCallsOfRun(*Load()), one_by_one);
  // Two buffers of 32, the flush after the second, and the launch that is left.
  platform = "clvk";
  EXPECT_EQ(ClCallsOfRun(*Load()), HasCommandBuffers() ? "FKA" : one_by_one);
}

TEST_F(DriverFaultTest, FencesNeedOpenGl) {
  for (const Backend backend : {Backend::kOpenCl, Backend::kVulkan}) {
    Open(backend);
    EXPECT_ERROR(Load()->StartFenced(-1, nullptr), "fences need the OpenGL ES back end");
  }
}

TEST_F(DriverFaultTest, VulkanRecordsOnceWithABarrierOnlyBetweenConflicts) {
  Open(Backend::kVulkan);
  // The first two are independent, and the loop's passes go in one batch.
  plan_.operations.insert(plan_.operations.begin(), plan_.operations[0]);
  plan_.operations[0].writes[0].offset = 2 * kVectorBytes;
  plan_.operations[0].scalars[2] = 2 * kThreads;
  plan_.loops = {{0, 4, 3}};
  ASSERT_OK_AND_ASSIGN(const auto model, device_->Load(plan_));
  ASSERT_OK(model->SetInput(0, Floats({10, 20, 30, 40})));
  calls_.clear();
  const vk::Api& api = vk::api();
  const auto kernel = Replace(
      api.vkCmdDispatch, [](auto... given) { calls_ += 'K', real_vk_.vkCmdDispatch(given...); });
  const auto barrier = Replace(api.vkCmdPipelineBarrier, [](auto... given) {
    calls_ += 'B', real_vk_.vkCmdPipelineBarrier(given...);
  });
  const auto submit = Replace(api.vkQueueSubmit, [](auto... given) {
    return calls_ += 'S', real_vk_.vkQueueSubmit(given...);
  });
  ASSERT_OK(model->Run());
  ASSERT_OK(model->Run());
  // The last pass is recorded apart, since a wait may stand in for its last barrier.
  EXPECT_THAT(calls_, testing::MatchesRegex("KKBKBKBKKBKBKB?SS"));
}

TEST_F(DriverFaultTest, AVulkanRunThatMissesItsDeadlineCanBeWaitedFor) {
  Open(Backend::kVulkan);
  const auto model = Load();
  {
    const auto stuck = Replace(vk::api().vkGetFenceStatus, [](auto...) { return VK_NOT_READY; });
    EXPECT_TRUE(absl::IsDeadlineExceeded(model->RunWithin(absl::Milliseconds(5))));
  }
  EXPECT_TRUE(model->Wait(absl::Minutes(1)).value());
}

TEST_F(DriverFaultTest, ALostVulkanDeviceIsReplaced) {
  Open(Backend::kVulkan);
  const auto model = Load();
  const auto neighbour = Load();
  const VulkanHandles before = device_->vulkan_handles();
  {
    const auto fault =
        Replace(vk::api().vkQueueSubmit, [](auto...) { return VK_ERROR_DEVICE_LOST; });
    EXPECT_TRUE(IsDeviceLost(model->Run()));
  }
  ExpectAllLostButLoadable(*model, *neighbour);
  EXPECT_NE(device_->vulkan_handles().device, before.device);
}

TEST_F(DriverFaultTest, AFailedVulkanSubmissionLosesOnlyItsRun) {
  Open(Backend::kVulkan);
  const auto model = Load();
  {
    const auto fault =
        Replace(vk::api().vkQueueSubmit, [](auto...) { return VK_ERROR_OUT_OF_HOST_MEMORY; });
    EXPECT_TRUE(absl::IsResourceExhausted(model->Run()));
  }
  ExpectComputesExample(*model);
}

TEST_F(DriverFaultTest, AVulkanPipelineThatDoesNotBuildAsksForHalfTheGroup) {
  Open(Backend::kVulkan);
  const auto refusal = Replace(vk::api().vkCreateComputePipelines,
                               [](auto...) { return VK_ERROR_INITIALIZATION_FAILED; });
  EXPECT_EQ(GroupLimitOf(device_->Load(plan_).status()), kThreads / 2);
}

TEST_F(DriverFaultTest, VulkanPipelinesThatWereBuiltAheadAreNotBuiltAgain) {
  Open(Backend::kVulkan);
  ASSERT_OK(device_->BuildAhead(plan_));
  const auto refusal =
      Replace(vk::api().vkCreateComputePipelines, [](auto...) { return VK_ERROR_UNKNOWN; });
  Plan other = plan_;
  other.kernels[0] = other.kernels[1];
  EXPECT_FALSE(device_->Load(other).ok());
  Load();
}

TEST_F(DriverFaultTest, AVulkanDriverGetsOnlyItsOwnPipelineCaches) {
  Open(Backend::kVulkan);
  std::vector<ProgramBinary> binaries;
  ASSERT_OK(device_->LoadWith(plan_, {.built = &binaries}));
  ASSERT_EQ(binaries.size(), 2);
  binaries[1].bytes[offsetof(VkPipelineCacheHeaderVersionOne, pipelineCacheUUID)] ^= 1;
  static std::atomic<int> filled;
  filled = 0;
  const auto watch =
      Replace(vk::api().vkCreatePipelineCache, [](VkDevice device, const auto* info, auto... rest) {
        filled += info->initialDataSize > 0 ? 1 : 0;
        return real_vk_.vkCreatePipelineCache(device, info, rest...);
      });
  ASSERT_OK_AND_ASSIGN(const auto model, device_->LoadWith(plan_, {binaries}));
  EXPECT_EQ(filled, 1);
  ExpectComputesExample(*model);
}

TEST_F(DriverFaultTest, VulkanMemoryThatTheHostCannotSeeIsReachedThroughCopies) {
  Open(Backend::kVulkan);
  // As on a discrete GPU, type 0 is only the device's. The last is the first that the host sees.
  static uint32_t added, mappable;
  const auto types =
      Replace(vk::api().vkGetPhysicalDeviceMemoryProperties, [](auto device, auto* memory) {
        real_vk_.vkGetPhysicalDeviceMemoryProperties(device, memory);
        mappable = 0;
        while ((memory->memoryTypes[mappable].propertyFlags &
                VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
          ++mappable;
        added = memory->memoryTypeCount++;
        for (VkMemoryType& type : memory->memoryTypes)
          type.propertyFlags &= VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
        memory->memoryTypes[added].propertyFlags =
            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
      });
  const auto needs = Replace(vk::api().vkGetBufferMemoryRequirements,
                             [](VkDevice device, VkBuffer buffer, auto* requirements) {
                               real_vk_.vkGetBufferMemoryRequirements(device, buffer, requirements);
                               requirements->memoryTypeBits |= 1 << added;
                             });
  const auto allocate =
      Replace(vk::api().vkAllocateMemory, [](VkDevice device, const auto* given, auto... rest) {
        VkMemoryAllocateInfo info = *given;
        if (info.memoryTypeIndex == added) info.memoryTypeIndex = mappable;
        return real_vk_.vkAllocateMemory(device, &info, rest...);
      });
  ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = Backend::kVulkan}));
  Load();

  // Larger than the staging buffer, at an offset.
  Tensor large = Tensor::Zeros(DataType::kFloat32, {(1 << 20) + 777});
  std::iota(large.As<float>().begin(), large.As<float>().end(), 0);
  const IoDefinition both = FloatVector("x", {0, 32, large.bytes.size()});
  plan_ = {.target = plan_.target,
           .buffers = {{BufferRole::kInputs, 5 << 20}},
           .inputs = {both},
           .outputs = {both}};
  ASSERT_OK_AND_ASSIGN(const auto model, device_->Load(plan_));
  EXPECT_TRUE(model->Infer({{large}}).value().at(0) == large);
}

}  // namespace
}  // namespace kiln
