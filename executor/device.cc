#include "executor/device.h"

#include <array>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "executor/cl/devices.h"
#include "executor/device_choice.h"
#include "executor/gl/devices.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/loaded_model.h"
#include "executor/vk/devices.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// An OpenCL driver for a CPU keeps a cache of its own, and PoCL compiles every kernel a second time
// to hand out a binary, which triples the first start.
bool GainsFromProgramCache(const GpuInfo& device) {
  return device.backend != Backend::kOpenCl || !device.is_cpu;
}

class OpenDevice final : public Device {
 public:
  OpenDevice(FoundDevice found, std::filesystem::path program_cache)
      : found_(std::move(found)),
        programs_(GainsFromProgramCache(info()) ? std::move(program_cache) : "", info()) {}

  const GpuInfo& info() const override { return found_.info; }

  ClHandles cl_handles() const override {
    const std::lock_guard lock(mutex_);
    return context_->cl_handles();
  }

  VulkanHandles vulkan_handles() const override {
    const std::lock_guard lock(mutex_);
    return context_->vulkan_handles();
  }

  absl::Status BuildAhead(const Plan& plan) override {
    KILN_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, ContextFor(plan));
    return context->UnlessLost(
        [&] { return context->BuildAhead(JoinEntryPoints(plan), programs_); });
  }

  absl::StatusOr<std::unique_ptr<Model>> LoadWith(const Plan& plan,
                                                  const BinaryExchange& binaries) override {
    KILN_ASSIGN_OR_RETURN(std::shared_ptr<Context> context, ContextFor(plan));
    absl::StatusOr<std::unique_ptr<Model>> model =
        LoadModel(plan, std::move(context), programs_, binaries);
    programs_.Trim();
    return model;
  }

  absl::StatusOr<std::shared_ptr<Context>> LiveContext() {
    const std::lock_guard lock(mutex_);
    if (context_ != nullptr && !context_->is_lost()) return context_;
    absl::StatusOr<std::shared_ptr<Context>> opened = found_.open();
    if (!opened.ok()) return Annotate(opened.status(), "cannot open " + info().name);
    return context_ = *std::move(opened);
  }

 private:
  absl::StatusOr<std::shared_ptr<Context>> ContextFor(const Plan& plan) {
    KILN_RETURN_IF_ERROR(VerifyPlan(plan));
    KILN_RETURN_IF_ERROR(CheckPlanFits(plan, info()));
    return LiveContext();
  }

  const FoundDevice found_;
  ProgramCache programs_;
  mutable std::mutex mutex_;
  std::shared_ptr<Context> context_;
};

// The devices of the back ends that were searched so far, and why the others had none.
class DeviceSearch {
 public:
  void Add(Backend backend) {
    constexpr std::array kApis = {std::pair("OpenCL", &cl::FindDevices),
                                  std::pair("OpenGL ES", &gl::FindDevices),
                                  std::pair("Vulkan", &vk::FindDevices)};
    const auto [api, find] = kApis[static_cast<size_t>(backend)];
    absl::StatusOr<std::vector<FoundDevice>> found = find();
    if (!found.ok()) {
      failures_.push_back(absl::StrCat(api, ": ", found.status().message()));
      return;
    }
    for (FoundDevice& device : *found) devices_.push_back(std::move(device));
  }

  const FoundDevice& operator[](size_t index) const { return devices_[index]; }

  std::vector<GpuInfo> Infos() const {
    std::vector<GpuInfo> infos;
    infos.reserve(devices_.size());
    for (const FoundDevice& device : devices_) infos.push_back(device.info);
    return infos;
  }

  absl::Status NothingMatches(const std::string& wanted) const {
    if (devices_.empty()) {
      return absl::NotFoundError("no GPU driver was found. " + absl::StrJoin(failures_, ". "));
    }
    std::string message = absl::StrCat("no device matches \"", wanted, "\"; the devices are");
    for (size_t i = 0; i < devices_.size(); ++i) {
      const GpuInfo& info = devices_[i].info;
      absl::StrAppend(&message, i > 0 ? ", " : " ", i, ": ", info.name, " (", Name(info.backend),
                      ")");
    }
    return absl::NotFoundError(message);
  }

 private:
  std::vector<FoundDevice> devices_;
  std::vector<std::string> failures_;
};

std::vector<Backend> BackendsToSearch(std::optional<Backend> backend) {
  if (backend) return {*backend};
  return {kBackends.begin(), kBackends.end()};
}

absl::StatusOr<FoundDevice> BorrowDevice(const DeviceOptions& options) {
  std::set<Backend> asked;
  if (options.backend) asked.insert(*options.backend);
  if (options.cl_queue != nullptr) asked.insert(Backend::kOpenCl);
  if (options.borrows_gl_context) asked.insert(Backend::kOpenGl);
  if (options.vulkan) asked.insert(Backend::kVulkan);
  if (asked.size() > 1) return absl::InvalidArgumentError("the options ask for two back ends");
  if (options.vulkan) return vk::BorrowDevice(*options.vulkan);
  return options.borrows_gl_context ? gl::BorrowDevice() : cl::BorrowDevice(options.cl_queue);
}

absl::StatusOr<FoundDevice> FindDevice(const DeviceOptions& options) {
  if (options.borrows_gl_context || options.cl_queue != nullptr || options.vulkan) {
    return BorrowDevice(options);
  }
  DeviceSearch search;
  std::optional<size_t> choice;
  for (const Backend backend : BackendsToSearch(options.backend)) {
    search.Add(backend);
    choice = ChooseDevice(search.Infos(), options.device);
    // Starting a driver is slow, and a later one cannot better a GPU.
    if (choice && !search[*choice].info.is_cpu) break;
  }
  if (!choice) return search.NothingMatches(options.device);
  return search[*choice];
}

}  // namespace

absl::StatusOr<std::vector<GpuInfo>> ListDevices(std::optional<Backend> backend) {
  DeviceSearch search;
  for (const Backend each : BackendsToSearch(backend)) search.Add(each);
  std::vector<GpuInfo> infos = search.Infos();
  if (infos.empty()) return search.NothingMatches("");
  return infos;
}

absl::StatusOr<std::unique_ptr<Device>> Device::Open(const DeviceOptions& options) {
  KILN_ASSIGN_OR_RETURN(FoundDevice found, FindDevice(options));
  auto device = std::make_unique<OpenDevice>(std::move(found), options.program_cache);
  KILN_RETURN_IF_ERROR(device->LiveContext().status());
  return device;
}

DeviceOptions SuitedTo(const Plan& plan, DeviceOptions options) {
  options.backend = options.backend.value_or(plan.target.backend);
  options.borrows_gl_context |= TakesGlNames(plan);
  return options;
}

}  // namespace kiln
