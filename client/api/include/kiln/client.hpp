// client.h for C++, as executor.hpp is for executor.h.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/client.h"
#include "kiln/executor.hpp"

namespace kiln::sdk {

class Cancellation {
 public:
  Cancellation() : cancel_(kiln_cancel_new()) {
    if (!cancel_) throw std::bad_alloc();
  }

  void Cancel() { kiln_cancel_set(get()); }
  kiln_cancel* get() const { return cancel_.get(); }

 private:
  internal::Owned<kiln_cancel, kiln_cancel_free> cancel_;
};

struct LoadOptions {
  // Load fills in the sizes, the formats, the outputs and the callback.
  kiln_load_options settings{};
  std::vector<kiln_format> formats;
  // It must not throw.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  // Null means the best there is.
  const Device* device = nullptr;
  std::vector<std::string> outputs;
};

class Client {
 public:
  Client(const std::string& server, const std::string& cache_dir, uint64_t cache_bytes = 0) {
    kiln_client_options options{};
    options.server = server.c_str();
    options.cache_dir = cache_dir.c_str();
    options.cache_bytes = cache_bytes;
    *this = Client(options);
  }

  // It fills in the size.
  explicit Client(kiln_client_options options) {
    options.struct_size = sizeof(options);
    client_.reset(internal::Get<kiln_client*>(kiln_client_open, &options));
  }

  Model Load(const std::string& name, LoadOptions options = {}) {
    kiln_load_options& settings = options.settings;
    settings.struct_size = sizeof(settings);
    for (kiln_format& format : options.formats) format.struct_size = sizeof(format);
    settings.formats = options.formats.data();
    settings.format_count = options.formats.size();
    std::vector<const char*> outputs;
    outputs.reserve(options.outputs.size());
    for (const std::string& output : options.outputs) outputs.push_back(output.c_str());
    settings.outputs = outputs.data();
    settings.output_count = outputs.size();
    settings.progress_context = &options;
    settings.on_progress = [](void* context, uint64_t done, uint64_t total) noexcept {
      if (const auto& report = static_cast<LoadOptions*>(context)->on_progress) report(done, total);
    };
    kiln_device* device = options.device == nullptr ? nullptr : options.device->get();
    return Model(internal::Get<kiln_model*>(kiln_client_load, client_.get(), name.c_str(), device,
                                            &settings));
  }

  void Refresh() { internal::Check(kiln_client_refresh(client_.get())); }
  bool AwaitRefresh(Timeout timeout = {}) {
    return internal::Get<int>(kiln_client_await_refresh, client_.get(),
                              internal::Seconds(timeout)) != 0;
  }

  bool Switch(const std::string& name) {
    return internal::Get<int>(kiln_client_switch, client_.get(), name.c_str()) != 0;
  }

  kiln_release Release(const std::string& name) {
    kiln_release release{};
    release.struct_size = sizeof(release);
    internal::Check(kiln_client_release(client_.get(), name.c_str(), &release));
    return release;
  }

  void Report(const std::string& name, double latency_us = 0) {
    internal::Check(kiln_client_report(client_.get(), name.c_str(), latency_us));
  }

 private:
  internal::Owned<kiln_client, kiln_client_free> client_;
};

}  // namespace kiln::sdk
