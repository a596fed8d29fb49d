// The native methods of Client.
#include "kiln/client.hpp"

#include <array>
#include <deque>

#include "client/java/jni/http.h"

namespace kiln::jni {
namespace {

using sdk::internal::Check;
using sdk::internal::Get;

struct JavaClient {
  std::optional<JavaHttpStack> http;
  sdk::internal::Owned<kiln_client, kiln_client_free> client;
};

kiln_client* ClientOf(jlong handle) { return Pointer<JavaClient>(handle)->client.get(); }

// Keeps what a struct of options points to.
class Keeper {
 public:
  const char* Keep(std::optional<std::string> text) {
    return text ? texts_.emplace_back(*std::move(text)).c_str() : nullptr;
  }

  kiln_format KeepFormat(Java java, jobject object) {
    const Fields fields(java, object);
    const auto& scale = floats_.emplace_back(java.Floats(fields.Object("scale", "[F")));
    const auto& offset = floats_.emplace_back(java.Floats(fields.Object("offset", "[F")));
    const auto& shape = shapes_.emplace_back(java.Longs(fields.Object("shape", "[J")));
    constexpr std::array kFrameSources = {KILN_CPU_MEMORY, KILN_GL_EXTERNAL_TEXTURE,
                                          KILN_HARDWARE_BUFFER};
    const int32_t source =
        fields.Ordinal("frameSource", "Lkiln/sdk/Format$FrameSource;").value_or(0);
    return {.struct_size = sizeof(kiln_format),
            .side = fields.Flag("isOutput"),
            .name = Keep(fields.Text("tensor")),
            .object_type = kFrameSources.at(source),
            .dtype = fields.Ordinal("type", "Lkiln/sdk/DataType;").value_or(-1) + KILN_FLOAT32,
            .channels_first = fields.Flag("channelsFirst"),
            .scale = scale.data(),
            .scale_count = scale.size(),
            .offset = offset.data(),
            .offset_count = offset.size(),
            .shape = shape.data(),
            .rank = shape.size(),
            .frame_width = static_cast<uint32_t>(fields.Int("frameWidth")),
            .frame_height = static_cast<uint32_t>(fields.Int("frameHeight"))};
  }

 private:
  std::deque<std::string> texts_;
  std::deque<std::vector<float>> floats_;
  std::deque<std::vector<int64_t>> shapes_;
};

// It is called inside the HTTP stack's call, so it has a reference that outlasts frames.
struct ProgressTarget {
  ProgressTarget(Java given, jobject object)
      : java(given),
        method(java.Method(object, "onProgress", "(JJ)V")),
        loading(java->NewGlobalRef(object)) {}
  ProgressTarget(const ProgressTarget&) = delete;
  ProgressTarget& operator=(const ProgressTarget&) = delete;
  ~ProgressTarget() { java->DeleteGlobalRef(loading); }

  static void Tell(void* context, uint64_t done, uint64_t total) {
    const auto& [java, method, loading] = *static_cast<ProgressTarget*>(context);
    if (java->ExceptionCheck() == JNI_TRUE) return;
    java->CallVoidMethod(loading, method, static_cast<jlong>(done), static_cast<jlong>(total));
  }

  Java java;
  jmethodID method;
  jobject loading;
};

}  // namespace

KILN_NATIVE(jlong, openClient, jobject given) {
  return AtBoundary(env, [&](Java java) {
    constexpr char kFile[] = "Ljava/io/File;";
    java.Checked(java->EnsureLocalCapacity(32));
    const Fields fields(java, given);
    Keeper keeper;
    kiln_client_options options = {.struct_size = sizeof(options),
                                   .server = keeper.Keep(fields.Text("server")),
                                   .cache_dir = keeper.Keep(fields.Text("cacheDir", kFile)),
                                   .cache_bytes = static_cast<uint64_t>(fields.Long("cacheBytes")),
                                   .bundle = keeper.Keep(fields.Text("bundle", kFile)),
                                   .pinned_keys = keeper.Keep(fields.Text("pinnedKeys")),
                                   .token = keeper.Keep(fields.Text("token")),
                                   .insecure = fields.Flag("insecure"),
                                   .device_id = keeper.Keep(fields.Text("deviceId")),
                                   .sends_reports = fields.Flag("sendsReports"),
                                   .switches_manually = fields.Flag("switchesManually"),
                                   .files_url = keeper.Keep(fields.Text("filesUrl")),
                                   .http = JavaHttpStack::Perform};
    auto made = std::make_unique<JavaClient>();
    options.http_context =
        &made->http.emplace(java, java.Given(fields.Object("http", "Lkiln/sdk/HttpStack;")));
    made->client.reset(Get<kiln_client*>(kiln_client_open, &options));
    return Handle(made.release());
  });
}

KILN_NATIVE(void, freeClient, jlong client) { delete Pointer<JavaClient>(client); }

KILN_NATIVE(jlong, load, jlong client, jstring name, jobject given, jobjectArray given_formats,
            jobject loading) {
  return AtBoundary(env, [&](Java java) {
    const Fields fields(java, given);
    Keeper keeper;
    std::vector<kiln_format> formats;
    for (jobject format : java.Objects(given_formats))
      formats.push_back(keeper.KeepFormat(java, format));
    std::vector<const char*> outputs;
    for (jobject output : java.Objects(fields.Object("outputs", "[Ljava/lang/String;")))
      outputs.push_back(keeper.Keep(java.Text(output)));
    ProgressTarget target(java, loading);
    const kiln_load_options options = {
        .struct_size = sizeof(options),
        .precision = fields.Ordinal("precision", "Lkiln/sdk/LoadOptions$Precision;").value_or(0),
        .formats = formats.data(),
        .format_count = formats.size(),
        .wants_latest = fields.Flag("wantsLatest"),
        .timeout = fields.Double("timeoutSeconds"),
        .cancel = Pointer<kiln_cancel>(Fields(java, loading).Long("cancellation")),
        .on_progress = ProgressTarget::Tell,
        .progress_context = &target,
        .outputs = outputs.data(),
        .output_count = outputs.size(),
        .takes_buckets = fields.Flag("takesBuckets"),
        .cache = fields.Ordinal("cache", "Lkiln/sdk/LoadOptions$Cache;").value_or(0),
        .context = static_cast<uint64_t>(fields.Int("context"))};
    return Handle(Get<kiln_model*>(kiln_client_load, ClientOf(client), java.Text(name).c_str(),
                                   nullptr, &options));
  });
}

KILN_NATIVE(void, refresh, jlong client) {
  AtBoundary(env, [&](Java) { Check(kiln_client_refresh(ClientOf(client))); });
}

KILN_NATIVE(jboolean, awaitRefresh, jlong client, jdouble timeout) {
  return AtBoundary(env, [&](Java) -> jboolean {
    return Get<int>(kiln_client_await_refresh, ClientOf(client), timeout);
  });
}

KILN_NATIVE(jboolean, switchVersion, jlong client, jstring name) {
  return AtBoundary(env, [&](Java java) -> jboolean {
    return Get<int>(kiln_client_switch, ClientOf(client), java.Text(name).c_str());
  });
}

KILN_NATIVE(jobject, release, jlong client, jstring name) {
  return AtBoundary(env, [&](Java java) {
    kiln_release release = {.struct_size = sizeof(release)};
    Check(kiln_client_release(ClientOf(client), java.Text(name).c_str(), &release));
    return java.New(java.Class("kiln/sdk/Release"), "(IIZZLjava/lang/String;Ljava/lang/String;)V",
                    release.version, release.ready_version,
                    release.plan_choice != KILN_PLAN_OFFERED, release.is_proven,
                    java.String(release.plan), java.String(release.warning));
  });
}

KILN_NATIVE(void, report, jlong client, jstring name, jdouble latency) {
  AtBoundary(env, [&](Java java) {
    Check(kiln_client_report(ClientOf(client), java.Text(name).c_str(), latency));
  });
}

KILN_NATIVE(jlong, newCancellation) { return Handle(kiln_cancel_new()); }
KILN_NATIVE(void, cancel, jlong cancellation) {
  kiln_cancel_set(Pointer<kiln_cancel>(cancellation));
}
KILN_NATIVE(void, freeCancellation, jlong cancellation) {
  kiln_cancel_free(Pointer<kiln_cancel>(cancellation));
}

}  // namespace kiln::jni
