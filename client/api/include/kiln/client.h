// libkiln_client: from a model's name to a model that runs. The rules at the top of executor.h
// apply.
#ifndef KILN_CLIENT_H_
#define KILN_CLIENT_H_

#include "kiln/executor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_client kiln_client;

// One request for the app's HTTP stack. It follows no redirect, and keeps the body as it is sent.
typedef struct kiln_http_call {
  // "GET" or "POST".
  const char* method;
  const char* url;
  // Each is "Name: value".
  const char* const* headers;
  size_t header_count;
  kiln_bytes body;
  // Seconds in which to connect.
  double connect_timeout;
  // Takes each piece of the answer's body in turn, whatever its status, and at least one, which may
  // be empty. If it gives 0, give up.
  int (*receive)(const struct kiln_http_call* call, int status, kiln_bytes piece);
  // Ask at least once a second while waiting, from any thread. If it gives 0, give up.
  int (*is_wanted)(const struct kiln_http_call* call);
  // For those two.
  const void* state;
} kiln_http_call;

// Makes the call and waits for it. It gives an error, from kiln_error_new, if no whole answer came.
// Several of Kiln's threads may call it at once.
typedef kiln_error* (*kiln_http_stack)(void* context, const kiln_http_call* call);

typedef struct kiln_client_options {
  size_t struct_size;
  // An https:// URL. Or for gRPC, which the library for apps lacks, HOST:PORT or several with
  // commas between them. Required unless there is a bundle.
  const char* server;
  // A folder for plans and built programs, which processes may share. Required unless there is a
  // bundle.
  const char* cache_dir;
  // The limit on the plans in it. The default is 1 GiB. What any open client needs stays.
  uint64_t cache_bytes;
  // A file that `kiln-admin bundle` wrote. It is only read.
  const char* bundle;

  // Public keys as `kiln-admin keys ls` prints them, with commas between them. If there are any,
  // only what one of them has signed is used. Otherwise the client keeps to the keys that the
  // server first showed it, and to their successors.
  const char* pinned_keys;
  const char* token;
  // PEM files: the authority to trust in place of the system's, and what to show the server.
  const char* ca_file;
  const char* certificate_file;
  const char* key_file;
  // TLS is used with any of those files or with `tls`, and off loopback unless `insecure` is set.
  int32_t tls;
  int32_t insecure;

  // For rollouts and reports. The default is a random one that is kept in the cache folder.
  const char* device_id;
  // Tell the server what runs, what has failed, and how long loads and kiln_model_run take.
  int32_t sends_reports;
  // By default a client starts with the newest version that has been fetched in full. With this,
  // only kiln_client_switch changes it, or a rollback of the version that it holds.
  int32_t switches_manually;
  // Seconds between looks for news of what has been loaded. The default is an hour.
  double refresh_interval;

  // The rest goes with a URL. Files are first sought at this one, a slash and their digest, without
  // the token.
  const char* files_url;
  // In place of the system's libcurl. It sees to TLS by itself, and must last as long as the
  // client.
  kiln_http_stack http;
  void* http_context;
} kiln_client_options;

// Nothing connects until the first load.
kiln_error* kiln_client_open(const kiln_client_options* options, kiln_client** client);
// Cancels the work in the background. What was downloaded is kept.
void kiln_client_free(kiln_client* client);

// Once set, from any thread, it ends every load that was given it as KILN_CANCELLED.
typedef struct kiln_cancel kiln_cancel;
kiln_cancel* kiln_cancel_new(void);
void kiln_cancel_set(kiln_cancel* cancel);
void kiln_cancel_free(kiln_cancel* cancel);

enum { KILN_SUSTAINED_SPEED = 0, KILN_FAST_SINGLE_ANSWER = 1 };
enum {
  KILN_PRIORITY_AUTO = 0,
  KILN_PRIORITY_LATENCY = 1,
  KILN_PRIORITY_PRECISION = 2,
  KILN_PRIORITY_MEMORY = 3,
};
enum {
  KILN_PRECISION_AUTO = 0,
  KILN_PRECISION_F32 = 1,
  KILN_PRECISION_F16 = 2,
  KILN_PRECISION_F16_FAST = 3,
};
enum {
  KILN_STORAGE_AUTO = 0,
  KILN_STORAGE_BUFFER = 1,
  KILN_STORAGE_IMAGE_BUFFER = 2,
  KILN_STORAGE_TEXTURE = 3,
};

// The form in which the app wants an input or output. Zeros mean the model's own, in CPU memory.
typedef struct kiln_format {
  size_t struct_size;
  int32_t side;
  // The tensor's name, or if that is NULL its index.
  uint32_t index;
  const char* name;
  int32_t object_type;
  int32_t dtype;
  int32_t layout;
  // Says that the model's tensor has its channels second. The object has them last all the same.
  int32_t channels_first;
  // An input reaches the model, and an output the object, as value * scale + offset. A byte of a
  // texture has a value from 0 to 255. Each has no number, one, or one per channel.
  const float* scale;
  size_t scale_count;
  const float* offset;
  size_t offset_count;
  // Binds an input's dynamic dimensions, in the model's own order. With KILN_UP_TO(n), one plan
  // takes every length from 1 to n: see kiln_model_set_input_shape. A name's published shapes
  // serve a load that gives none, or only ones that they hold.
  const int64_t* shape;
  size_t rank;
  // The signature that has the tensor. NULL means the model's first entry point.
  const char* signature;
  // If not 0, a picture's input takes frames of up to that size: see kiln_model_set_frame. They
  // lie in an object of `object_type`, which may also be one for a frame's `image`.
  uint32_t frame_width, frame_height;
} kiln_format;

// An extent of kiln_format.shape.
#define KILN_UP_TO(bound) ((bound) > 1 ? -(int64_t)(bound) : (int64_t)(bound))

enum { KILN_CACHE_F16 = 0, KILN_CACHE_INT8 = 1, KILN_CACHE_F32 = 2 };

typedef struct kiln_load_options {
  size_t struct_size;
  int32_t usage;
  // The most important first. All automatic means precision first. Otherwise the first is not
  // automatic, none repeats, and an automatic second needs an automatic third.
  int32_t priorities[3];
  // These two overrule the priorities.
  int32_t precision;
  int32_t storage;
  const kiln_format* formats;
  size_t format_count;

  // By default a cached plan is used, and news is fetched in the background, for the next load. A
  // name's first load only waits, for at most 5 s, to hear whether its version was rolled back.
  // With this the server is asked first for the version and the plan, and the cache serves only if
  // it fails to answer.
  int32_t wants_latest;
  // How often to try a server that cannot be reached. The default is 5.
  int32_t attempts;
  // Seconds in which to get the plan; building its kernels is not interrupted. The default is no
  // end.
  double timeout;
  kiln_cancel* cancel;
  // Called on the loading thread as bytes arrive.
  void (*on_progress)(void* context, uint64_t done, uint64_t total);
  void* progress_context;

  // The names of tensors to return in place of the first entry point's outputs. What they do not
  // need is cut away, and need not be supported. By default, those that the name was published
  // with.
  const char* const* outputs;
  size_t output_count;

  // For an app that loads a name with many fixed shapes. A plan with bounds then serves them: one
  // that the device has, or else one for the next powers of two. The model starts at the shapes
  // that were asked for, though its tensors state the bounds.
  int32_t takes_buckets;

  // For a language model: how its cache is stored, and the most tokens in a conversation. An .onnx
  // file's default is 2048 tokens. A .tflite file without a context keeps its own signatures.
  int32_t cache;
  uint64_t context;
} kiln_load_options;

// Gets the plan of "name[/member][:tag]" or "name[/member]@version" for the device, loads it and
// proves it; if that fails, a plainer plan or an earlier version. If none is proven, the load
// fails. `options` may be NULL. A NULL device means the current EGL context if a format is an
// OpenGL object. Otherwise it means the back end that the fleet has found fastest for this device
// and model, and the next if the plan of that one fails. KILN_ABORTED: the release has had to
// change its version while another member runs. Load them all again.
kiln_error* kiln_client_load(kiln_client* client, const char* name, kiln_device* device,
                             const kiln_load_options* options, kiln_model** model);

// Looks for news now, in the background.
kiln_error* kiln_client_refresh(kiln_client* client);
// Waits for the background. Sets `has_news` if it has cached a better plan or another version since
// the last call. Otherwise fails if the background did, or with KILN_DEADLINE_EXCEEDED.
kiln_error* kiln_client_await_refresh(kiln_client* client, double timeout, int* has_news);
// If another version of the name's release is ready, later loads of all its members take that, and
// `has_switched` is set. Models that are loaded run on.
kiln_error* kiln_client_switch(kiln_client* client, const char* name, int* has_switched);

enum {
  KILN_PLAN_OFFERED = 0,
  KILN_PLAN_LAST_GOOD = 1,
  KILN_PLAN_CONSERVATIVE = 2,
};

typedef struct kiln_release {
  // Set by the caller.
  size_t struct_size;
  uint32_t version;
  // What kiln_client_switch would take, or 0.
  uint32_t ready_version;
  int32_t plan_choice;
  // 1: it has passed its checks on this driver. 0 only for a plan that an earlier release stored
  // without a check, until the device reaches an up-to-date server.
  int32_t is_proven;
  // The plan's digest.
  char plan[72];
  // Trouble that did not prevent the load, cut to fit; empty if there was none.
  char warning[512];
} kiln_release;

// What the latest load of the name gave.
kiln_error* kiln_client_release(kiln_client* client, const char* name, kiln_release* release);
// Tells the server that, in the background, with or without `sends_reports`. Unless it is 0, the
// latency counts as one run, such as one that kiln_model_start began. Calls are batched.
kiln_error* kiln_client_report(kiln_client* client, const char* name, double latency_us);

#ifdef __cplusplus
}
#endif

#endif  // KILN_CLIENT_H_
