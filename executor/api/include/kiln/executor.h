// libkiln_executor: runs a .kplan file on OpenCL, OpenGL ES or Vulkan. docs/library.md is the
// guide.
//
// The ABI is stable. Functions and enumerators are only added. A struct that starts with
// `struct_size`, or that the library owns, only grows at its end; the others never change. Zero is
// the default of every option.
//
// A function that can fail returns an error, which the caller frees, or NULL. Any thread may call,
// unless the device borrows an OpenGL ES context. Objects may be freed in any order, and freeing
// NULL does nothing.
//
// A driver's threads do not survive fork(). In the child of a process that has opened a device,
// what needs a device fails as KILN_FAILED_PRECONDITION, and freeing a device or model does
// nothing.
#ifndef KILN_EXECUTOR_H_
#define KILN_EXECUTOR_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// That of the library, such as "0.2.0".
const char* kiln_version(void);

// Errors

typedef struct kiln_error kiln_error;

// Those below 100 have the numbers and meanings of gRPC's codes.
enum {
  KILN_CANCELLED = 1,
  KILN_UNKNOWN = 2,
  KILN_INVALID_ARGUMENT = 3,
  KILN_DEADLINE_EXCEEDED = 4,
  KILN_NOT_FOUND = 5,
  KILN_PERMISSION_DENIED = 7,
  KILN_RESOURCE_EXHAUSTED = 8,
  KILN_FAILED_PRECONDITION = 9,
  KILN_ABORTED = 10,
  KILN_OUT_OF_RANGE = 11,
  KILN_UNIMPLEMENTED = 12,
  KILN_INTERNAL = 13,
  KILN_UNAVAILABLE = 14,
  KILN_DATA_LOSS = 15,
  KILN_UNAUTHENTICATED = 16,
  // The GPU was reset or removed. Free its models and load them again.
  KILN_DEVICE_LOST = 100,
  // A kernel allows smaller groups than its plan gives it. Compile for kiln_error_group_limit.
  KILN_GROUP_LIMIT = 101,
};

int32_t kiln_error_code(const kiln_error* error);
const char* kiln_error_message(const kiln_error* error);
uint32_t kiln_error_group_limit(const kiln_error* error);
void kiln_error_free(kiln_error* error);
// For libraries built on this one.
kiln_error* kiln_error_new(int32_t code, const char* message, uint32_t group_limit);

// Inputs and outputs

enum { KILN_INPUT = 0, KILN_OUTPUT = 1 };

enum {
  KILN_FLOAT32 = 1,
  KILN_FLOAT16 = 2,
  KILN_FLOAT64 = 3,
  KILN_INT8 = 4,
  KILN_UINT8 = 5,
  KILN_INT16 = 6,
  KILN_UINT16 = 7,
  KILN_INT32 = 8,
  KILN_UINT32 = 9,
  KILN_INT64 = 10,
  KILN_UINT64 = 11,
  KILN_BOOL = 12,
};

// BHWC is dense. The others cut the channels into D slices of four.
enum { KILN_BHWC = 0, KILN_DHWC4 = 1, KILN_HWDC4 = 2, KILN_HDWC4 = 3 };

enum {
  KILN_CPU_MEMORY = 0,
  KILN_CL_BUFFER = 1,
  KILN_CL_IMAGE = 2,
  KILN_GL_BUFFER = 3,
  KILN_GL_TEXTURE = 4,
  KILN_VULKAN_BUFFER = 5,
  KILN_VULKAN_TEXTURE = 6,
  // These three are not bound, but given as the `image` of a kiln_frame. They run on OpenGL ES, and
  // only the first needs the app's context.
  KILN_GL_EXTERNAL_TEXTURE = 7,
  KILN_DMA_BUF = 8,
  KILN_HARDWARE_BUFFER = 9,
};

// An input or output as its plan defines it. It lives as long as the plan or model that gave it.
typedef struct kiln_tensor {
  const char* name;
  int32_t dtype;
  int32_t layout;
  int32_t object_type;
  size_t rank;
  const int64_t* shape;
  // The dense array that the object holds: `shape` for KILN_BHWC, and else such as [B, D, H, W, 4].
  size_t object_rank;
  const int64_t* object_shape;
  // The least size of CPU memory or a buffer.
  size_t bytes;
  // The exact size of a texture or image; else 0.
  uint32_t width, height;
  // What the model's signature calls it. Empty if there is none.
  const char* alias;
  // For each axis of `shape`: the name of its bounded dimension, or an empty string if it is fixed.
  // A bounded axis has its bound in the fields above, and a length in each run.
  const char* const* dimensions;
  // The rest is what a .tflite file says of the values. A format's scale or offset leaves only the
  // labels. Unless `scale` is 0, the integer q stands for (q - zero_point) * scale.
  float scale;
  int64_t zero_point;
  // The model was made for (x - mean) / deviation, with no number, one, or one for each channel.
  size_t mean_count;
  const float* mean;
  const float* deviation;
  // Of the positions along the last axis, or of the values.
  size_t label_count;
  const char* const* labels;
  // If not 0, the input takes frames of up to as many bytes as one of that size has, or images of
  // up to that width and height.
  uint32_t frame_width, frame_height;
} kiln_tensor;

// Memory of the app's.
typedef struct kiln_object {
  int32_t type;
  // For OpenGL ES.
  uint32_t name;
  // CPU memory, a cl_mem, an AHardwareBuffer, or a kiln_vulkan_buffer, kiln_vulkan_texture or
  // kiln_dma_buf, which is copied.
  void* pointer;
  // For CPU memory.
  size_t bytes;
} kiln_object;

// Vulkan cannot be asked what an object is, so the app says. An object must outlive its binding and
// the runs that use it, and belong to the family of the device's queue.
typedef struct kiln_vulkan_buffer {
  // A VkBuffer with the usage STORAGE_BUFFER.
  uint64_t buffer;
  // A multiple of minStorageBufferOffsetAlignment, and the bytes that the buffer has from there.
  uint64_t offset, bytes;
} kiln_vulkan_buffer;

typedef struct kiln_vulkan_texture {
  // A two-dimensional VkImage, with the usage SAMPLED for an input and STORAGE for an output.
  uint64_t image;
  // A VkFormat: R32G32B32A32_SFLOAT, R16G16B16A16_SFLOAT or R8G8B8A8_UNORM.
  int32_t format;
  // Its VkImageLayout during a run: GENERAL, or for an input SHADER_READ_ONLY_OPTIMAL.
  int32_t layout;
  uint32_t width, height;
} kiln_vulkan_texture;

// Plans

typedef struct kiln_plan kiln_plan;
typedef struct kiln_bytes {
  const void* data;
  size_t size;
} kiln_bytes;

// Maps and verifies a file. That needs no GPU.
kiln_error* kiln_plan_open(const char* path, kiln_plan** plan);
// The bytes must outlive the plan. If `is_intact`, their weights are not hashed again.
kiln_error* kiln_plan_decode(const void* bytes, size_t size, int is_intact, kiln_plan** plan);
// The same for an intact file whose segments lie apart: its head, and then each constant.
kiln_error* kiln_plan_join(const kiln_bytes* segments, size_t count, kiln_plan** plan);
void kiln_plan_free(kiln_plan* plan);
// `side` is KILN_INPUT or KILN_OUTPUT. NULL past the last.
const kiln_tensor* kiln_plan_tensor(const kiln_plan* plan, int32_t side, size_t index);

// Devices

typedef struct kiln_device kiln_device;

enum { KILN_BACKEND_AUTO = 0, KILN_BACKEND_CL = 1, KILN_BACKEND_GL = 2, KILN_BACKEND_VK = 3 };

// The features shaderFloat16 and computeFullSubgroups.
enum { KILN_VULKAN_FLOAT16 = 1, KILN_VULKAN_FULL_SUBGROUPS = 2 };

typedef struct kiln_vulkan_device {
  // A VkInstance of version 1.1 or later, a VkPhysicalDevice, a VkDevice and a VkQueue that
  // computes.
  void *instance, *physical_device, *device, *queue;
  uint32_t queue_family;
  // Those of the features above that the device was created with. Kernels are faster with them.
  uint32_t features;
} kiln_vulkan_device;

typedef struct kiln_device_options {
  size_t struct_size;
  // Automatic takes a GPU of OpenCL, OpenGL ES or Vulkan, else a CPU device, in that order.
  int32_t backend;
  // Use the EGL context that is current on this thread, as passing OpenGL objects needs. Every
  // later call needs it current, and leaves its state as it was, except that unread errors are
  // cleared.
  int32_t borrow_gl_context;
  // Use this in-order cl_command_queue and its context.
  void* cl_queue;
  // Part of a device's name, or its index.
  const char* name;
  // A folder in which to keep built programs, so that later loads are quick.
  const char* program_cache;
  // Use this device and queue, which must outlive Kiln's device, models and recordings. The app
  // does not use the queue while another thread is in a call of Kiln's.
  const kiln_vulkan_device* vulkan;
} kiln_device_options;

// `options` may be NULL.
kiln_error* kiln_device_open(const kiln_device_options* options, kiln_device** device);
void kiln_device_free(kiln_device* device);
const char* kiln_device_name(const kiln_device* device);
int32_t kiln_device_backend(const kiln_device* device);
// The GpuInfo FlatBuffer that a server compiles for.
const void* kiln_device_gpu_info(const kiln_device* device, size_t* size);
// For making OpenCL objects and ordering work on them. NULL on other back ends. A load that follows
// KILN_DEVICE_LOST replaces them, unless they are borrowed.
void* kiln_device_cl_context(const kiln_device* device);
void* kiln_device_cl_queue(const kiln_device* device);
// The same for Vulkan. All zeros on other back ends.
kiln_vulkan_device kiln_device_vulkan(const kiln_device* device);
// Builds the kernels of a plan whose weights are still on their way, so that its next load need
// not. `head` is the plan's first segment. It does nothing except on Vulkan.
kiln_error* kiln_device_build_ahead(kiln_device* device, kiln_bytes head);

// Models

typedef struct kiln_model kiln_model;

// A NULL device means one that suits the plan, without a program cache. It borrows the current EGL
// context if the plan takes OpenGL objects. It runs the check that the plan carries, as one from
// `kiln compile` does; KILN_DATA_LOSS means that the plan failed it.
kiln_error* kiln_model_load(kiln_device* device, const kiln_plan* plan, kiln_model** model);
// The same with the files that a server keeps beside a plan; either may be empty. Binaries that do
// not suit the driver are ignored. KILN_DATA_LOSS means that the plan failed the self-check.
kiln_error* kiln_model_load_checked(kiln_device* device, const kiln_plan* plan,
                                    kiln_bytes self_check, kiln_bytes binaries, kiln_model** model);
// Waits for the device.
void kiln_model_free(kiln_model* model);
const kiln_tensor* kiln_model_tensor(const kiln_model* model, int32_t side, size_t index);

// Sets `index` to that of the first tensor with this name, or else with this alias. KILN_NOT_FOUND
// lists the names.
kiln_error* kiln_model_find_tensor(const kiln_model* model, int32_t side, const char* name,
                                   size_t* index);

// A plan has an entry point for each signature of a .tflite file. A load gives the model of the
// first: the file's first subgraph. The inputs, outputs and operations of a model are those of its
// entry point. Its memory and state are those of the whole plan.
typedef struct kiln_signature {
  // Empty if the first subgraph has no signature.
  const char* name;
  // Why it cannot run; empty if it can.
  const char* refusal;
} kiln_signature;

// Every entry point of the model's plan, the first first. NULL past the last.
const kiln_signature* kiln_model_signature(const kiln_model* model, size_t index);

// Gives a new model for that entry point, on the same weights and state, with nothing bound. It is
// freed like any other. Such models take turns: each first waits for a run that another has
// started. KILN_UNIMPLEMENTED gives the refusal of one that cannot run.
kiln_error* kiln_model_open_signature(kiln_model* model, const char* name, kiln_model** opened);

// The object serves every later run. Kernels use a GPU object in place, so an output's is bound
// nowhere else. CPU memory is copied by each run, and is Kiln's until that is seen to have
// finished; an output in CPU memory may be left unbound. A failure leaves the earlier object bound.
kiln_error* kiln_model_bind(kiln_model* model, int32_t side, size_t index, kiln_object object);

// Gives an input its shape for every later run. A bounded axis has a length from 1 to its bound,
// and the bound until it is given another. Inputs that share a dimension must agree when a run
// starts. CPU memory in the layout KILN_BHWC holds a dense tensor of the true shape, and each run
// checks its size. Any other object keeps the layout of the bounds, and what lies past a length in
// it means nothing.
kiln_error* kiln_model_set_input_shape(kiln_model* model, size_t index, const int64_t* shape,
                                       size_t rank);
// Writes the shape that an output had in the last run, for which it waits. A length may be 0.
kiln_error* kiln_model_output_shape(kiln_model* model, size_t index, int64_t* shape, size_t rank);

// Camera frames

// One plane of a YUV 4:2:0 frame. U and V have a sample for each 2x2 pixels.
typedef struct kiln_plane {
  // CPU memory and its size, or NULL if the plane lies in the buffer that is bound.
  kiln_bytes memory;
  // Of the first sample, in either.
  size_t offset;
  // From one row to the next, and from one sample to the next.
  uint32_t row_bytes, sample_bytes;
} kiln_plane;

// Full range is what phones' cameras give, and limited range what video decoders do.
enum {
  KILN_BT601_FULL = 0,
  KILN_BT601_LIMITED = 1,
  KILN_BT709_FULL = 2,
  KILN_BT709_LIMITED = 3,
};

// An image in the buffers of a Linux driver, as V4L2, libcamera or GBM describe it.
typedef struct kiln_dma_buf {
  // One of drm_fourcc.h's formats, such as DRM_FORMAT_NV12.
  uint32_t fourcc;
  // Without a modifier the driver assumes the layout, which for a camera's buffer is linear.
  int32_t has_modifier;
  uint64_t modifier;
  // From 1 to 4. Planes may share a descriptor.
  size_t plane_count;
  struct {
    int32_t fd;
    uint32_t offset, row_bytes;
  } planes[4];
} kiln_dma_buf;

typedef struct kiln_frame {
  size_t struct_size;
  uint32_t width, height;
  // Y, U and V.
  kiln_plane planes[3];
  int32_t colors;
  // The rest is applied in this order. Left, top, width and height in pixels; zeros mean the whole
  // frame. What lies outside the frame is black.
  float crop[4];
  // Degrees by which that rectangle is turned clockwise about its centre.
  float tilt;
  // Degrees by which what it holds is turned clockwise: a multiple of 90.
  int32_t rotation;
  // Left and right change places.
  int32_t mirror;
  // Keep the proportions, with black bars. Otherwise it is stretched.
  int32_t letterbox;
  // In place of the planes, for an input whose object type is that of this: a
  // GL_TEXTURE_EXTERNAL_OES, a dma-buf or an AHardwareBuffer, whose whole size is `width` by
  // `height`. Its first row in memory is the top. The driver converts it to RGB, and heeds `colors`
  // only for a dma-buf. Kiln holds such a buffer until the next frame, so the app may close its own
  // handle at once. Runs read the pixels in place.
  kiln_object image;
} kiln_frame;

enum { KILN_NV12 = 0, KILN_NV21 = 1, KILN_I420 = 2 };

// Sets the size and the planes, for a frame that lies without gaps in `memory` or, if that is NULL,
// in the buffer that is bound. The caller sets `struct_size`.
kiln_error* kiln_frame_packed(int32_t order, uint32_t width, uint32_t height, kiln_bytes memory,
                              kiln_frame* frame);

// Gives an input whose format takes frames its frame for every later run, after waiting for the
// last. CPU memory is copied at once. Unless it is NULL, `to_frame` gets six numbers m: the point
// (x, y) of the model's picture, where both run from 0 to 1, is the frame's pixel (m[0] * x + m[1]
// * y + m[2], m[3] * x + m[4] * y + m[5]), counted from its corner.
kiln_error* kiln_model_set_frame(kiln_model* model, size_t index, const kiln_frame* frame,
                                 float* to_frame);

// Timeouts are in seconds, and a negative one never ends.
#define KILN_FOREVER (-1.0)

// After KILN_DEADLINE_EXCEEDED the device works on, as after kiln_model_start. KILN_OUT_OF_RANGE
// names a node that met an index outside its axis or an integer division by zero.
kiln_error* kiln_model_run(kiln_model* model, double timeout);
// Each kiln_model_run that succeeds then gives its time to `on_run`, on its own thread. `on_end` is
// given a `context` that is not NULL when the model is freed or gets another observer, which must
// not happen during a run. Either may be NULL. A client with `sends_reports` observes the models
// that it loads.
void kiln_model_observe(kiln_model* model, void (*on_run)(void* context, double microseconds),
                        void (*on_end)(void* context), void* context);
// Enqueues a run, which what the app then enqueues follows. It first waits for the run before if
// CPU memory is bound or the work in flight is limited.
kiln_error* kiln_model_start(kiln_model* model);
// A VkSemaphore, with 0 if it is binary and else a value of its timeline.
typedef struct kiln_vulkan_semaphore {
  uint64_t semaphore, value;
} kiln_vulkan_semaphore;
// The same on Vulkan, for a run that waits for some semaphores and signals others. If it has any to
// signal, and has a loop that ends on data or is limited, the call waits for the run.
kiln_error* kiln_model_start_between(kiln_model* model, const kiln_vulkan_semaphore* waits,
                                     size_t wait_count, const kiln_vulkan_semaphore* signals,
                                     size_t signal_count);

// The same on OpenGL ES, with sync files. The GPU waits for `ready`, which stays the caller's; -1
// means none. CPU memory is copied without waiting for it. Unless it is NULL, `done` gets a new
// descriptor, which the caller closes, or -1 after a failure. That signals when the GPU has
// finished the run; outputs reach CPU memory only in kiln_model_wait. With `done`, the call waits
// for a run that has a loop that ends on data or is limited. KILN_UNIMPLEMENTED names an extension
// that the driver lacks.
kiln_error* kiln_model_start_fenced(kiln_model* model, int ready, int* done);

// Adds a run, with the objects that are bound now, to a VkCommandBuffer that is recording outside a
// render pass. Barriers order it after all earlier commands and before all later ones. It changes
// the compute pipeline, descriptors and push constants. Submit it to the device's queue, as often
// as you like, and free the recording only once it no longer runs. The host takes no part in such a
// run, so CPU memory, bounded dimensions, loops that end on data and run checks are refused.
typedef struct kiln_recording kiln_recording;
kiln_error* kiln_model_record(kiln_model* model, void* command_buffer, kiln_recording** recording);
void kiln_recording_free(kiln_recording* recording);

// Sets `has_finished` if all runs have, and their outputs are in the CPU memory that is bound.
kiln_error* kiln_model_wait(kiln_model* model, double timeout, int* has_finished);
// Gives the device so many operations at a time, which lets the app's drawing in between; 0 means
// all. Starting then enqueues only the first of them, and each wait moves the run on.
void kiln_model_limit_work(kiln_model* model, uint32_t operations);
// Zeroes the values that a recurrent model carries from run to run, for all its signatures.
kiln_error* kiln_model_reset_state(kiln_model* model);

// Bytes on the device.
typedef struct kiln_memory {
  uint64_t constant_bytes;
  uint64_t intermediate_bytes;
  // Copies of the inputs and outputs that are in CPU memory.
  uint64_t staging_bytes;
  // The app's GPU objects.
  uint64_t external_bytes;
  // Of each conversation with a language model.
  uint64_t cache_bytes;
} kiln_memory;

const kiln_memory* kiln_model_memory(const kiln_model* model);

// One launch.
typedef struct kiln_operation {
  const char* description;
  // The model's nodes that are in it, each ending a line.
  const char* nodes;
  uint64_t flops;
  uint64_t bytes;
  // Medians from the last kiln_model_profile, in microseconds.
  double start_us, duration_us;
} kiln_operation;

// Times each operation over so many runs. No other thread may be reading the operations.
kiln_error* kiln_model_profile(kiln_model* model, int32_t runs);
// NULL past the last.
const kiln_operation* kiln_model_operation(const kiln_model* model, size_t index);

// Language models

// A sequence of tokens whose keys and values stay on the GPU. For one thread at a time.
typedef struct kiln_conversation kiln_conversation;

// How the next token is picked. Top-k comes before top-p, and tokens that tie are kept together.
typedef struct kiln_sampling {
  size_t struct_size;
  // 0 picks the likeliest.
  float temperature;
  // For both, 0 keeps all.
  uint32_t top_k;
  float top_p;
  // The draw depends only on this and on the conversation's length.
  uint64_t seed;
} kiln_sampling;

// Any number share a model's weights, and each has a cache of its own from its first use.
kiln_error* kiln_conversation_start(kiln_model* model, kiln_conversation** conversation);
void kiln_conversation_free(kiln_conversation* conversation);
// The tokens that it has, the most that it can have, and how many logits the model gives.
uint32_t kiln_conversation_length(const kiln_conversation* conversation);
uint32_t kiln_conversation_capacity(const kiln_conversation* conversation);
uint32_t kiln_conversation_vocabulary(const kiln_conversation* conversation);
// Gives a model that has other inputs those, such as an encoder's result, and forgets all tokens.
// They are the inputs of its signature "begin", and are not used after the call.
kiln_error* kiln_conversation_begin(kiln_conversation* conversation, const kiln_object* inputs,
                                    size_t count);
// Adds at least one token, and picks one to follow, which it does not add. `sampling` may be NULL.
// A failure adds none: KILN_RESOURCE_EXHAUSTED means that they do not fit the context.
kiln_error* kiln_conversation_feed(kiln_conversation* conversation, const int32_t* tokens,
                                   size_t count, const kiln_sampling* sampling, int32_t* next);
// Those from which the last feed picked. `count` is at least the vocabulary.
kiln_error* kiln_conversation_logits(kiln_conversation* conversation, float* logits, size_t count);
// Forgets all but so many tokens. That copies nothing.
kiln_error* kiln_conversation_rewind(kiln_conversation* conversation, uint32_t length);

#ifdef __cplusplus
}
#endif

#endif  // KILN_EXECUTOR_H_
