// What the executor asks of a driver, and what it does when that fails. The real driver runs, with
// single functions replaced.
#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "executor/cl/api.h"
#include "executor/gl/api.h"
#include "executor/test_support.h"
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
  }

  std::unique_ptr<Model> Load() {
    std::unique_ptr<Model> model = device_->Load(plan_).value();
    ExpectComputesExample(*model);
    return model;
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
  static inline std::string calls_;
  Plan plan_;
  std::unique_ptr<Device> device_;
};

TEST_F(DriverFaultTest, TheFlushPolicyComesFromThePlan) {
  Open(Backend::kOpenCl);
  EXPECT_EQ(ClCallsOfRun(*Load()), "KKKA");
  plan_.flush = {.every_operations = 2, .waits_for_previous_run = true};
  EXPECT_EQ(ClCallsOfRun(*Load()), "WMKKFKA");
}

TEST_F(DriverFaultTest, ALimitedRunWaitsAfterEachBatch) {
  Open(Backend::kOpenCl);
  const auto model = Load();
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
  const auto model = Load();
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

}  // namespace
}  // namespace kiln
