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
  // Load fills in the sizes, the formats and the callback.
  kiln_load_options settings{};
  std::vector<kiln_format> formats;
  // It must not throw.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  // Null means the best there is.
  const Device* device = nullptr;
};

class Client {
 public:
  Client(const std::string& server, const std::string& cache_dir, uint64_t cache_bytes = 0) {
    const kiln_client_options options = {sizeof(options), server.c_str(), cache_dir.c_str(),
                                         cache_bytes};
    client_.reset(internal::Get<kiln_client*>(kiln_client_open, &options));
  }

  Model Load(const std::string& name, LoadOptions options = {}) {
    kiln_load_options& settings = options.settings;
    settings.struct_size = sizeof(settings);
    for (kiln_format& format : options.formats) format.struct_size = sizeof(format);
    settings.formats = options.formats.data();
    settings.format_count = options.formats.size();
    settings.progress_context = &options;
    settings.on_progress = [](void* context, uint64_t done, uint64_t total) noexcept {
      if (const auto& report = static_cast<LoadOptions*>(context)->on_progress) report(done, total);
    };
    kiln_device* device = options.device == nullptr ? nullptr : options.device->get();
    return Model(internal::Get<kiln_model*>(kiln_client_load, client_.get(), name.c_str(), device,
                                            &settings));
  }

  // Whether a newer plan has been cached, which loading again gives.
  bool AwaitRefresh(Timeout timeout = {}) {
    return internal::Get<int>(kiln_client_await_refresh, client_.get(),
                              internal::Seconds(timeout)) != 0;
  }

 private:
  internal::Owned<kiln_client, kiln_client_free> client_;
};

}  // namespace kiln::sdk
