#include "kiln/client.h"

#include <filesystem>
#include <memory>
#include <stop_token>

#include "absl/time/clock.h"
#include "client/api/load_options.h"
#include "client/plan_loader.h"
#include "executor/api/boundary.h"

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

absl::StatusOr<OwnedDevice> OpenDevice(const kiln_client& client,
                                       const kiln::InferenceOptions& options) {
  const std::optional<kiln::Backend> backend = BackendOf(options);
  if (backend == kiln::Backend::kOpenCl) {
    return absl::InvalidArgumentError(
        "OpenCL objects need the device whose context they belong to");
  }
  const kiln_device_options wanted = {.struct_size = sizeof(wanted),
                                      .borrow_gl_context = backend ? 1 : 0,
                                      .program_cache = client.program_cache.c_str()};
  kiln_device* device = nullptr;
  KILN_RETURN_IF_ERROR(TakeError(kiln_device_open(&wanted, &device)));
  return OwnedDevice(device, kiln_device_free);
}

absl::StatusOr<kiln::GpuInfo> InfoOf(const kiln_device* device) {
  size_t size = 0;
  const void* bytes = kiln_device_gpu_info(device, &size);
  return kiln::DecodeGpuInfo({static_cast<const char*>(bytes), size});
}

absl::Status LoadFile(kiln_device* device, std::string_view file, kiln_model** model) {
  kiln_plan* plan = nullptr;
  KILN_RETURN_IF_ERROR(
      TakeError(kiln_plan_decode(file.data(), file.size(), /*is_intact=*/1, &plan)));
  kiln_error* error = kiln_model_load(device, plan, model);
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

}  // namespace

kiln_error* kiln_client_open(const kiln_client_options* options, kiln_client** client) {
  return AtBoundary({options, client}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_client_options given, kiln::ReadOptions(options));
    if (given.server == nullptr || given.cache_dir == nullptr || *given.cache_dir == '\0') {
      return absl::InvalidArgumentError("a client needs a server and a cache folder");
    }
    const std::filesystem::path folder = std::filesystem::absolute(given.cache_dir);
    const uint64_t capacity = given.cache_bytes == 0 ? kiln::kDefaultCacheBytes : given.cache_bytes;
    KILN_ASSIGN_OR_RETURN(auto source, kiln::OpenRemoteSource({given.server}, folder, capacity));
    *client = new kiln_client{folder / "programs", kiln::PlanLoader(std::move(source))};
    return absl::OkStatus();
  });
}

void kiln_client_free(kiln_client* client) { delete client; }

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
  return AtBoundary({client, name, model}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_load_options given, kiln::ReadOptions(options));
    KILN_ASSIGN_OR_RETURN(kiln::ModelRef reference, kiln::ModelRef::FromName(name));
    kiln::PlanRequest request = {std::move(reference)};
    KILN_ASSIGN_OR_RETURN(request.options, kiln::ReadPlanOptions(given));
    KILN_ASSIGN_OR_RETURN(request.call, ReadCallOptions(given));
    OwnedDevice opened(nullptr, kiln_device_free);
    if (device == nullptr) {
      KILN_ASSIGN_OR_RETURN(opened, OpenDevice(*client, request.options.inference));
      device = opened.get();
    }
    KILN_ASSIGN_OR_RETURN(request.gpu, InfoOf(device));
    const auto freshness =
        given.wants_latest != 0 ? kiln::Freshness::kLatest : kiln::Freshness::kKeptFirst;
    const auto load = [&](std::string_view file) { return LoadFile(device, file, model); };
    return client->loader.FetchAndLoad(std::move(request), freshness, load).status();
  });
}

kiln_error* kiln_client_await_refresh(kiln_client* client, double timeout, int* has_newer_plan) {
  return AtBoundary({client, has_newer_plan}, [&] {
    *has_newer_plan = 0;
    KILN_ASSIGN_OR_RETURN(const absl::Duration limit, kiln::ReadTimeout(timeout));
    KILN_ASSIGN_OR_RETURN(*has_newer_plan, client->loader.AwaitRefresh(limit));
    return absl::OkStatus();
  });
}
