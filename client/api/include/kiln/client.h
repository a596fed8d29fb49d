// libkiln_client: from a model's name to a model that runs. The rules at the top of executor.h
// apply.
#ifndef KILN_CLIENT_H_
#define KILN_CLIENT_H_

#include "kiln/executor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_client kiln_client;

typedef struct kiln_client_options {
  size_t struct_size;
  // HOST:PORT. Required.
  const char* server;
  // A folder for plans and built programs, which processes may share. Required.
  const char* cache_dir;
  // The limit on the plans in it. The default is 1 GiB.
  uint64_t cache_bytes;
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
  // Binds an input's dynamic dimensions, in the model's own order.
  const int64_t* shape;
  size_t rank;
} kiln_format;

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

  // By default a cached plan is used at once, and the server is asked in the background, for the
  // next load. With this it is asked first, and the cache serves only if it fails to answer.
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
} kiln_load_options;

// Gets the plan of "name" or "name:tag" for the device, and loads it. `options` may be NULL. A NULL
// device means the best there is, or the current EGL context if a format is an OpenGL object.
kiln_error* kiln_client_load(kiln_client* client, const char* name, kiln_device* device,
                             const kiln_load_options* options, kiln_model** model);

// Waits for the background. Sets `has_newer_plan` if it has cached one since the last call, which
// loading again gives. Otherwise fails if the background did, or with KILN_DEADLINE_EXCEEDED.
kiln_error* kiln_client_await_refresh(kiln_client* client, double timeout, int* has_newer_plan);

#ifdef __cplusplus
}
#endif

#endif  // KILN_CLIENT_H_
