#include "kiln/client.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/time/clock.h"
#include "client/api/client_options.h"
#include "client/api/load_options.h"
#include "client/loading/plan_loader.h"
#include "executor/api/boundary.h"
#include "plan_format/protocol/input_shapes.h"
#include "plan_format/support/fork_guard.h"

// The executor is reached only through its C API, so that a process has one copy of it.

struct kiln_client {
  std::filesystem::path program_cache;
  kiln::PlanLoader loader;
};

struct kiln_cancel {
  std::stop_source source;
};

using kiln::AtBoundary;
using kiln::TakeError;

namespace {

using OwnedDevice = std::unique_ptr<kiln_device, void (*)(kiln_device*)>;
using OwnedModel = std::unique_ptr<kiln_model, void (*)(kiln_model*)>;

constinit kiln::ForkGuard threads("a client");

kiln_error* WithThreads(std::initializer_list<const void*> required, auto body) {
  return AtBoundary(required, [&]() -> absl::Status {
    KILN_RETURN_IF_ERROR(threads.Enter());
    return body();
  });
}

// With `borrows`, that of the current EGL context.
absl::StatusOr<OwnedDevice> OpenDevice(const kiln_client& client,
                                       std::optional<kiln::Backend> backend, bool borrows) {
  const kiln_device_options wanted = {
      .struct_size = sizeof(wanted),
      .backend = backend ? KILN_BACKEND_CL + static_cast<int32_t>(*backend) : KILN_BACKEND_AUTO,
      .borrow_gl_context = borrows ? 1 : 0,
      .program_cache = client.program_cache.c_str()};
  kiln_device* device = nullptr;
  KILN_RETURN_IF_ERROR(TakeError(kiln_device_open(&wanted, &device)));
  return OwnedDevice(device, kiln_device_free);
}

absl::Status CheckNeedsNoDevice(std::optional<kiln::Backend> of_objects) {
  if (!of_objects || of_objects == kiln::Backend::kOpenGl) return absl::OkStatus();
  return absl::InvalidArgumentError(
      of_objects == kiln::Backend::kOpenCl
          ? "OpenCL objects need the device whose context they belong to"
          : "Vulkan objects need the device that they belong to");
}

absl::StatusOr<kiln::GpuInfo> InfoOf(const kiln_device* device) {
  size_t size = 0;
  const void* bytes = kiln_device_gpu_info(device, &size);
  return kiln::DecodeGpuInfo({static_cast<const char*>(bytes), size});
}

absl::Status LoadFile(kiln_device* device, OwnedModel& model, const kiln::PlanFile& file,
                      std::string_view self_check, std::string_view binaries) {
  model.reset();
  kiln_model* loaded = nullptr;
  kiln_plan* plan = nullptr;
  std::vector<kiln_bytes> segments;
  segments.reserve(file.segments.size());
  for (const kiln::SharedBytes& segment : file.segments)
    segments.push_back({segment.view().data(), segment.size()});
  KILN_RETURN_IF_ERROR(TakeError(kiln_plan_join(segments.data(), segments.size(), &plan)));
  kiln_error* error = kiln_model_load_checked(device, plan, {self_check.data(), self_check.size()},
                                              {binaries.data(), binaries.size()}, &loaded);
  model.reset(loaded);
  kiln_plan_free(plan);
  return TakeError(error);
}

absl::StatusOr<kiln::CallOptions> ReadCallOptions(const kiln_load_options& given) {
  constexpr int kDefaultAttempts = 5;
  kiln::CallOptions call = {.attempts = given.attempts > 0 ? given.attempts : kDefaultAttempts};
  KILN_ASSIGN_OR_RETURN(const absl::Duration timeout, kiln::ReadTimeout(given.timeout));
  if (given.timeout > 0) call.deadline = absl::Now() + timeout;
  if (given.cancel != nullptr) call.stop = given.cancel->source.get_token();
  if (given.on_progress != nullptr)
    call.on_progress = std::bind_front(given.on_progress, given.progress_context);
  return call;
}

// A load that asks for fixed shapes may get a name's bounded plan, which then starts at those.
absl::Status StartAtRequestedShapes(kiln_model* model,
                                    const std::map<std::string, kiln::Shape>& requested) {
  std::vector<const kiln_tensor*> inputs;
  while (const kiln_tensor* input = kiln_model_tensor(model, KILN_INPUT, inputs.size())) {
    inputs.push_back(input);
  }
  std::map<std::string, int64_t> lengths;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto asked = requested.find(inputs[i]->name);
    if (asked == requested.end()) asked = requested.find(std::to_string(i));
    if (asked == requested.end()) continue;
    if (kiln::HasBound(asked->second)) return absl::OkStatus();
    for (size_t axis = 0; axis < std::min(inputs[i]->rank, asked->second.size()); ++axis) {
      lengths[inputs[i]->dimensions[axis]] = asked->second[axis];
    }
  }
  lengths.erase("");
  for (size_t i = 0; i < inputs.size() && !lengths.empty(); ++i) {
    kiln::Shape shape(inputs[i]->shape, inputs[i]->shape + inputs[i]->rank);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto length = lengths.find(inputs[i]->dimensions[axis]);
      if (length != lengths.end()) shape[axis] = length->second;
    }
    KILN_RETURN_IF_ERROR(
        TakeError(kiln_model_set_input_shape(model, i, shape.data(), shape.size())));
  }
  return absl::OkStatus();
}

// The model may outlive the client.
void TimeRuns(kiln::PlanLoader& loader, const kiln::ModelName& name, kiln_model* model) {
  using Times = std::shared_ptr<kiln::RunTimes>;
  const absl::StatusOr<kiln::NameStatus> status = loader.StatusOf(name);
  if (!status.ok()) return;
  kiln_model_observe(
      model,
      [](void* times, double microseconds) { (*static_cast<Times*>(times))->AddRun(microseconds); },
      [](void* times) { delete static_cast<Times*>(times); }, new Times(status->times));
}

}  // namespace

kiln_error* kiln_client_open(const kiln_client_options* options, kiln_client** client) {
  return WithThreads({options, client}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_client_options given, kiln::ReadOptions(options));
    KILN_ASSIGN_OR_RETURN(const kiln::RemoteOptions remote, kiln::ReadRemoteOptions(given));
    KILN_ASSIGN_OR_RETURN(const kiln::LoaderOptions loading, kiln::ReadLoaderOptions(given));
    KILN_ASSIGN_OR_RETURN(auto source, kiln::RemoteSource::Open(remote));
    const std::filesystem::path& folder = remote.cache.folder;
    *client = new kiln_client{folder.empty() ? folder : folder / "programs",
                              kiln::PlanLoader(std::move(source), loading)};
    return absl::OkStatus();
  });
}

void kiln_client_free(kiln_client* client) {
  if (!threads.is_inherited()) delete client;
}

kiln_cancel* kiln_cancel_new() {
  try {
    return new kiln_cancel();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void kiln_cancel_set(kiln_cancel* cancel) { cancel->source.request_stop(); }

void kiln_cancel_free(kiln_cancel* cancel) { delete cancel; }

kiln_error* kiln_client_load(kiln_client* client, const char* name, kiln_device* device,
                             const kiln_load_options* options, kiln_model** model) {
  return WithThreads({client, name, model}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_load_options given, kiln::ReadOptions(options));
    KILN_ASSIGN_OR_RETURN(kiln::ModelRef reference, kiln::ModelRef::FromName(name));
    kiln::PlanRequest request = {std::move(reference)};
    KILN_ASSIGN_OR_RETURN(request.options, kiln::ReadPlanOptions(given));
    KILN_ASSIGN_OR_RETURN(request.call, ReadCallOptions(given));
    request.takes_buckets = given.takes_buckets != 0;
    const std::optional<kiln::Backend> of_objects = BackendOf(request.options.inference);
    OwnedDevice opened(nullptr, kiln_device_free);
    const auto open = [&](std::optional<kiln::Backend> backend) -> absl::StatusOr<kiln::GpuInfo> {
      KILN_ASSIGN_OR_RETURN(opened,
                            OpenDevice(*client, backend, TakesGlNames(request.options.inference)));
      return InfoOf(device = opened.get());
    };
    kiln::DeviceHooks hooks = {.build_ahead = [&](std::string_view head) {
      return TakeError(kiln_device_build_ahead(device, {head.data(), head.size()}));
    }};
    if (device == nullptr) KILN_RETURN_IF_ERROR(CheckNeedsNoDevice(of_objects));
    if (device == nullptr && !of_objects) {
      hooks.open = open;
    } else {
      KILN_ASSIGN_OR_RETURN(request.gpu, device == nullptr ? open(of_objects) : InfoOf(device));
    }
    const auto freshness =
        given.wants_latest != 0 ? kiln::Freshness::kLatest : kiln::Freshness::kKeptFirst;
    OwnedModel loaded(nullptr, kiln_model_free);
    const auto load = [&](const auto&... files) { return LoadFile(device, loaded, files...); };
    KILN_RETURN_IF_ERROR(client->loader.Load(request, freshness, load, hooks).status());
    KILN_RETURN_IF_ERROR(StartAtRequestedShapes(loaded.get(), request.options.input_shapes));
    if (client->loader.sends_reports())
      TimeRuns(client->loader, *request.model.name(), loaded.get());
    *model = loaded.release();
    return absl::OkStatus();
  });
}

kiln_error* kiln_client_await_refresh(kiln_client* client, double timeout, int* has_news) {
  return WithThreads({client, has_news}, [&] {
    *has_news = 0;
    KILN_ASSIGN_OR_RETURN(const absl::Duration limit, kiln::ReadTimeout(timeout));
    KILN_ASSIGN_OR_RETURN(*has_news, client->loader.refresher().Await(limit));
    return absl::OkStatus();
  });
}

kiln_error* kiln_client_refresh(kiln_client* client) {
  return WithThreads({client}, [&] {
    client->loader.refresher().RefreshAll();
    return absl::OkStatus();
  });
}

kiln_error* kiln_client_switch(kiln_client* client, const char* name, int* has_switched) {
  return WithThreads({client, name, has_switched}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln::ModelName parsed, kiln::ModelName::Parse(name));
    *has_switched = client->loader.Switch(parsed) ? 1 : 0;
    return absl::OkStatus();
  });
}

kiln_error* kiln_client_release(kiln_client* client, const char* name, kiln_release* release) {
  return WithThreads({client, name, release}, [&] {
    if (release->struct_size < sizeof(size_t))
      return absl::InvalidArgumentError("struct_size is not set");
    KILN_ASSIGN_OR_RETURN(const kiln::ModelName parsed, kiln::ModelName::Parse(name));
    KILN_ASSIGN_OR_RETURN(const kiln::NameStatus status, client->loader.StatusOf(parsed));
    const kiln::LoadedPlan& loaded = status.loaded;
    kiln_release all = {release->struct_size, loaded.version, status.ready_version,
                        static_cast<int32_t>(loaded.choice), loaded.is_proven ? 1 : 0};
    loaded.plan.digest.Hex().copy(all.plan, sizeof(all.plan) - 1);
    loaded.plan.warning.message().copy(all.warning, sizeof(all.warning) - 1);
    std::memcpy(release, &all, std::min(sizeof(all), release->struct_size));
    return absl::OkStatus();
  });
}

kiln_error* kiln_client_report(kiln_client* client, const char* name, double latency_us) {
  return WithThreads({client, name}, [&] {
    if (!std::isfinite(latency_us) || latency_us < 0)
      return absl::InvalidArgumentError("the latency is no time");
    KILN_ASSIGN_OR_RETURN(const kiln::ModelName parsed, kiln::ModelName::Parse(name));
    return client->loader.Report(parsed, latency_us);
  });
}
