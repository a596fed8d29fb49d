#include "kiln/executor.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <memory>
#include <string>

#include "executor/api/boundary.h"
#include "executor/api/descriptions.h"
#include "executor/api/frames.h"
#include "executor/checked_load.h"
#include "executor/conversation.h"
#include "executor/device.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/version.h"
#include "plan_format/support/files.h"
#include "plan_format/support/fork_guard.h"

struct kiln_plan {
  // Empty if the bytes are the caller's.
  kiln::SharedBytes file;
  kiln::Plan plan;
  kiln::TensorDescriptions tensors{kiln::EntryPointsOf(plan).front()};
};

struct kiln_device {
  std::unique_ptr<kiln::Device> device;
  std::string gpu_info = kiln::EncodeGpuInfo(device->info());
};

struct kiln_model {
  std::unique_ptr<kiln::Model> model;
  kiln::TensorDescriptions tensors;
  kiln::OperationDescriptions operations;
  kiln_memory memory;
  std::shared_ptr<const kiln::SignatureDescriptions> signatures;
  kiln::FrameFeeder frames;
  void (*on_run)(void*, double) = nullptr;
  std::unique_ptr<void, void (*)(void*)> observer{nullptr, nullptr};
};

struct kiln_conversation {
  std::unique_ptr<kiln::Conversation> conversation;
};

struct kiln_recording {
  kiln::Recording used;
};

using kiln::AtBoundary;

namespace {

constinit kiln::ForkGuard drivers("a device");

kiln_error* WithDriver(std::initializer_list<const void*> required, auto body) {
  return AtBoundary(required, [&]() -> absl::Status {
    KILN_RETURN_IF_ERROR(drivers.Enter());
    return body();
  });
}

std::string TextOrEmpty(const char* text) { return text == nullptr ? "" : text; }

std::string_view View(kiln_bytes bytes) {
  return {static_cast<const char*>(bytes.data), bytes.data == nullptr ? 0 : bytes.size};
}

int ReadIndex(size_t index) { return static_cast<int>(std::min<size_t>(index, INT_MAX)); }

// An empty one may be null.
template <typename T>
std::span<T> ReadArray(T* items, size_t count) {
  return {items, items == nullptr ? 0 : count};
}

absl::StatusOr<size_t> FindTensor(const std::vector<kiln::IoDefinition>& tensors, const char* noun,
                                  const std::string& name) {
  auto found = std::ranges::find(tensors, name, &kiln::IoDefinition::name);
  if (found == tensors.end() && !name.empty()) {
    found = std::ranges::find(tensors, name, &kiln::IoDefinition::alias);
  }
  if (found != tensors.end()) return found - tensors.begin();
  std::string known;
  for (const kiln::IoDefinition& tensor : tensors) {
    absl::StrAppend(&known, known.empty() ? "only '" : ", '", tensor.name, "'");
  }
  return absl::NotFoundError(absl::StrCat("there is no ", noun, " '", name, "': the model has ",
                                          known.empty() ? "none" : known));
}

// A null pointer stands for a null object.
template <typename T>
T Pointee(const kiln_object& object) {
  return object.pointer == nullptr ? T{} : *static_cast<const T*>(object.pointer);
}

std::optional<kiln::VulkanHandles> ReadVulkanDevice(const kiln_vulkan_device* given) {
  if (given == nullptr) return std::nullopt;
  return kiln::VulkanHandles{given->instance,
                             given->physical_device,
                             given->device,
                             given->queue,
                             given->queue_family,
                             (given->features & KILN_VULKAN_FLOAT16) != 0,
                             (given->features & KILN_VULKAN_FULL_SUBGROUPS) != 0};
}

absl::StatusOr<std::vector<kiln::VulkanSemaphore>> ReadSemaphores(
    const kiln_vulkan_semaphore* given, size_t count) {
  std::vector<kiln::VulkanSemaphore> semaphores;
  for (size_t i = 0; i < count; ++i) {
    if (given == nullptr || given[i].semaphore == 0)
      return absl::InvalidArgumentError("a semaphore is null");
    semaphores.push_back({given[i].semaphore, given[i].value});
  }
  return semaphores;
}

absl::StatusOr<kiln::TensorObject> ReadObject(const kiln_object& object) {
  switch (object.type) {
    case KILN_CPU_MEMORY:
      return kiln::CpuMemory{object.pointer, object.bytes};
    case KILN_CL_BUFFER:
      return kiln::ClBuffer{object.pointer};
    case KILN_CL_IMAGE:
      return kiln::ClImage{object.pointer};
    case KILN_GL_BUFFER:
      return kiln::GlBuffer{object.name};
    case KILN_GL_TEXTURE:
      return kiln::GlTexture{object.name};
    case KILN_VULKAN_BUFFER: {
      const auto given = Pointee<kiln_vulkan_buffer>(object);
      return kiln::VulkanBuffer{given.buffer, given.offset, given.bytes};
    }
    case KILN_VULKAN_TEXTURE: {
      const auto given = Pointee<kiln_vulkan_texture>(object);
      return kiln::VulkanTexture{given.image, given.format, given.layout, given.width,
                                 given.height};
    }
    case KILN_GL_EXTERNAL_TEXTURE:
    case KILN_DMA_BUF:
    case KILN_HARDWARE_BUFFER:
      return absl::InvalidArgumentError("such an object is not bound, but set as a frame's image");
    default:
      return absl::InvalidArgumentError(absl::StrCat("there is no object type ", object.type));
  }
}

absl::StatusOr<std::unique_ptr<kiln::Model>> Load(kiln_device* device, const kiln::Plan& plan,
                                                  const kiln::Companions& companions) {
  if (device != nullptr) return LoadAndCheck(*device->device, plan, companions);
  KILN_ASSIGN_OR_RETURN(const auto suited, kiln::Device::Open(kiln::SuitedTo(plan)));
  return LoadAndCheck(*suited, plan, companions);
}

kiln_model* NewModel(std::unique_ptr<kiln::Model> model,
                     const std::shared_ptr<const kiln::SignatureDescriptions>& signatures,
                     size_t index) {
  const kiln::EntryPoint& entry = signatures->entry_points()[index];
  const kiln::MemoryUse use = model->memory();
  return new kiln_model{std::move(model),
                        kiln::TensorDescriptions(entry),
                        kiln::OperationDescriptions(entry),
                        {use.constant_bytes, use.intermediate_bytes, use.staging_bytes,
                         use.external_bytes, use.cache_bytes},
                        signatures};
}

}  // namespace

const char* kiln_version() { return kiln::kVersion; }

kiln_error* kiln_plan_open(const char* path, kiln_plan** plan) {
  return AtBoundary({path, plan}, [&] {
    KILN_ASSIGN_OR_RETURN(kiln::SharedBytes file, kiln::MapFile(path));
    absl::StatusOr<kiln::Plan> decoded = kiln::DecodePlan(file.view());
    KILN_RETURN_IF_ERROR(kiln::Annotate(decoded.status(), path));
    *plan = new kiln_plan{std::move(file), *std::move(decoded)};
    return absl::OkStatus();
  });
}

kiln_error* kiln_plan_decode(const void* bytes, size_t size, int is_intact, kiln_plan** plan) {
  return AtBoundary({bytes, plan}, [&] {
    const std::string_view file(static_cast<const char*>(bytes), size);
    KILN_ASSIGN_OR_RETURN(kiln::Plan decoded,
                          is_intact != 0 ? kiln::DecodeIntactPlan(file) : kiln::DecodePlan(file));
    *plan = new kiln_plan{{}, std::move(decoded)};
    return absl::OkStatus();
  });
}

kiln_error* kiln_plan_join(const kiln_bytes* segments, size_t count, kiln_plan** plan) {
  return AtBoundary({segments, plan}, [&] {
    kiln::PlanFile file;
    for (const kiln_bytes& segment : std::span(segments, count))
      file.segments.emplace_back(nullptr, View(segment));
    KILN_ASSIGN_OR_RETURN(kiln::Plan decoded, file.Decode());
    *plan = new kiln_plan{{}, std::move(decoded)};
    return absl::OkStatus();
  });
}

void kiln_plan_free(kiln_plan* plan) { delete plan; }

const kiln_tensor* kiln_plan_tensor(const kiln_plan* plan, int32_t side, size_t index) {
  return plan->tensors.Find(side, index);
}

kiln_error* kiln_device_open(const kiln_device_options* options, kiln_device** device) {
  return WithDriver({device}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_device_options given, kiln::ReadOptions(options));
    kiln::DeviceOptions wanted = {.device = TextOrEmpty(given.name),
                                  .program_cache = TextOrEmpty(given.program_cache),
                                  .cl_queue = given.cl_queue,
                                  .borrows_gl_context = given.borrow_gl_context != 0,
                                  .vulkan = ReadVulkanDevice(given.vulkan)};
    KILN_ASSIGN_OR_RETURN(
        wanted.backend, kiln::ReadOptionalEnum("back end", given.backend, kiln::kBackends.back()));
    KILN_ASSIGN_OR_RETURN(auto opened, kiln::Device::Open(wanted));
    *device = new kiln_device{std::move(opened)};
    return absl::OkStatus();
  });
}

void kiln_device_free(kiln_device* device) {
  if (!drivers.is_inherited()) delete device;
}

const char* kiln_device_name(const kiln_device* device) {
  return device->device->info().name.c_str();
}

int32_t kiln_device_backend(const kiln_device* device) {
  return KILN_BACKEND_CL + static_cast<int32_t>(device->device->info().backend);
}

const void* kiln_device_gpu_info(const kiln_device* device, size_t* size) {
  *size = device->gpu_info.size();
  return device->gpu_info.data();
}

void* kiln_device_cl_context(const kiln_device* device) {
  return device->device->cl_handles().context;
}

void* kiln_device_cl_queue(const kiln_device* device) { return device->device->cl_handles().queue; }

kiln_vulkan_device kiln_device_vulkan(const kiln_device* device) {
  const kiln::VulkanHandles own = device->device->vulkan_handles();
  kiln_vulkan_device given = {own.instance, own.physical_device, own.device, own.queue,
                              own.queue_family};
  if (own.has_float16) given.features |= KILN_VULKAN_FLOAT16;
  if (own.has_full_subgroups) given.features |= KILN_VULKAN_FULL_SUBGROUPS;
  return given;
}

kiln_error* kiln_device_build_ahead(kiln_device* device, kiln_bytes head) {
  return WithDriver({device}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln::Plan plan, kiln::DecodePlanHead(View(head)));
    return device->device->BuildAhead(plan);
  });
}

kiln_error* kiln_model_load(kiln_device* device, const kiln_plan* plan, kiln_model** model) {
  return kiln_model_load_checked(device, plan, {}, {}, model);
}

kiln_error* kiln_model_load_checked(kiln_device* device, const kiln_plan* plan,
                                    kiln_bytes self_check, kiln_bytes binaries,
                                    kiln_model** model) {
  return WithDriver({plan, model}, [&] {
    KILN_ASSIGN_OR_RETURN(auto loaded,
                          Load(device, plan->plan, {View(self_check), View(binaries)}));
    *model =
        NewModel(std::move(loaded), std::make_shared<kiln::SignatureDescriptions>(plan->plan), 0);
    return absl::OkStatus();
  });
}

void kiln_model_free(kiln_model* model) {
  if (!drivers.is_inherited()) delete model;
}

const kiln_tensor* kiln_model_tensor(const kiln_model* model, int32_t side, size_t index) {
  return model->tensors.Find(side, index);
}

kiln_error* kiln_model_find_tensor(const kiln_model* model, int32_t side, const char* name,
                                   size_t* index) {
  return AtBoundary({model, name, index}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln::Side which,
                          kiln::ReadEnum("side", side, kiln::Side::kOutput));
    const bool is_input = which == kiln::Side::kInput;
    KILN_ASSIGN_OR_RETURN(*index,
                          FindTensor(is_input ? model->model->inputs() : model->model->outputs(),
                                     is_input ? "input" : "output", name));
    return absl::OkStatus();
  });
}

const kiln_signature* kiln_model_signature(const kiln_model* model, size_t index) {
  return model->signatures->Find(index);
}

kiln_error* kiln_model_open_signature(kiln_model* model, const char* name, kiln_model** opened) {
  return WithDriver({model, name, opened}, [&] {
    KILN_ASSIGN_OR_RETURN(const size_t index,
                          kiln::FindEntryPoint(model->signatures->entry_points(), name));
    KILN_ASSIGN_OR_RETURN(auto other, model->model->OpenEntryPoint(name));
    *opened = NewModel(std::move(other), model->signatures, index);
    return absl::OkStatus();
  });
}

kiln_error* kiln_model_bind(kiln_model* model, int32_t side, size_t index, kiln_object object) {
  return WithDriver({model}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln::Side which,
                          kiln::ReadEnum("side", side, kiln::Side::kOutput));
    KILN_ASSIGN_OR_RETURN(const kiln::TensorObject bound, ReadObject(object));
    const int position = ReadIndex(index);
    return which == kiln::Side::kInput ? model->model->BindInput(position, bound)
                                       : model->model->BindOutput(position, bound);
  });
}

kiln_error* kiln_model_set_frame(kiln_model* model, size_t index, const kiln_frame* frame,
                                 float* to_frame) {
  return WithDriver({model, frame}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln::Frame read, kiln::ReadFrame(frame));
    KILN_ASSIGN_OR_RETURN(const auto mapping,
                          model->frames.Feed(*model->model, ReadIndex(index), read));
    if (to_frame != nullptr) std::ranges::copy(mapping, to_frame);
    return absl::OkStatus();
  });
}

kiln_error* kiln_model_set_input_shape(kiln_model* model, size_t index, const int64_t* shape,
                                       size_t rank) {
  return WithDriver({model}, [&] {
    return model->model->SetInputShape(ReadIndex(index), ReadArray(shape, rank));
  });
}

kiln_error* kiln_model_output_shape(kiln_model* model, size_t index, int64_t* shape, size_t rank) {
  return WithDriver({model}, [&] {
    return model->model->GetOutputShape(ReadIndex(index), ReadArray(shape, rank));
  });
}

kiln_error* kiln_model_run(kiln_model* model, double timeout) {
  return WithDriver({model}, [&] {
    KILN_ASSIGN_OR_RETURN(const absl::Duration limit, kiln::ReadTimeout(timeout));
    const auto frames = model->frames.Hold();
    if (model->on_run == nullptr) return model->model->RunWithin(limit);
    const auto start = std::chrono::steady_clock::now();
    KILN_RETURN_IF_ERROR(model->model->RunWithin(limit));
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    model->on_run(model->observer.get(), time.count());
    return absl::OkStatus();
  });
}

void kiln_model_observe(kiln_model* model, void (*on_run)(void* context, double microseconds),
                        void (*on_end)(void* context), void* context) {
  model->on_run = on_run;
  model->observer = {context, on_end != nullptr ? on_end : +[](void*) {}};
}

kiln_error* kiln_model_start(kiln_model* model) {
  return WithDriver({model}, [&] {
    const auto frames = model->frames.Hold();
    return model->model->Start();
  });
}

kiln_error* kiln_model_start_between(kiln_model* model, const kiln_vulkan_semaphore* waits,
                                     size_t wait_count, const kiln_vulkan_semaphore* signals,
                                     size_t signal_count) {
  return WithDriver({model}, [&] {
    KILN_ASSIGN_OR_RETURN(const auto before, ReadSemaphores(waits, wait_count));
    KILN_ASSIGN_OR_RETURN(const auto after, ReadSemaphores(signals, signal_count));
    const auto frames = model->frames.Hold();
    return model->model->StartBetween({before, after});
  });
}

kiln_error* kiln_model_start_fenced(kiln_model* model, int ready, int* done) {
  if (done != nullptr) *done = -1;
  return WithDriver({model}, [&] {
    const auto frames = model->frames.Hold();
    return model->model->StartFenced(ready, done);
  });
}

kiln_error* kiln_model_record(kiln_model* model, void* command_buffer, kiln_recording** recording) {
  return WithDriver({model, command_buffer, recording}, [&] {
    KILN_ASSIGN_OR_RETURN(kiln::Recording used, model->model->Record(command_buffer));
    *recording = new kiln_recording{std::move(used)};
    return absl::OkStatus();
  });
}

void kiln_recording_free(kiln_recording* recording) {
  if (!drivers.is_inherited()) delete recording;
}

kiln_error* kiln_model_wait(kiln_model* model, double timeout, int* has_finished) {
  return WithDriver({model, has_finished}, [&] {
    *has_finished = 0;
    KILN_ASSIGN_OR_RETURN(const absl::Duration limit, kiln::ReadTimeout(timeout));
    KILN_ASSIGN_OR_RETURN(*has_finished, model->model->Wait(limit));
    return absl::OkStatus();
  });
}

void kiln_model_limit_work(kiln_model* model, uint32_t operations) {
  if (!drivers.is_inherited()) model->model->LimitWorkInFlight(operations);
}

kiln_error* kiln_model_reset_state(kiln_model* model) {
  return WithDriver({model}, [&] { return model->model->ResetState(); });
}

const kiln_memory* kiln_model_memory(const kiln_model* model) { return &model->memory; }

kiln_error* kiln_model_profile(kiln_model* model, int32_t runs) {
  return WithDriver({model}, [&] {
    KILN_ASSIGN_OR_RETURN(const auto times, model->model->Profile(runs));
    model->operations.SetTimes(times);
    return absl::OkStatus();
  });
}

const kiln_operation* kiln_model_operation(const kiln_model* model, size_t index) {
  return model->operations.Find(index);
}

kiln_error* kiln_conversation_start(kiln_model* model, kiln_conversation** conversation) {
  return WithDriver({model, conversation}, [&] {
    KILN_ASSIGN_OR_RETURN(auto started, kiln::Conversation::Start(*model->model));
    *conversation = new kiln_conversation{std::move(started)};
    return absl::OkStatus();
  });
}

void kiln_conversation_free(kiln_conversation* conversation) {
  if (!drivers.is_inherited()) delete conversation;
}

uint32_t kiln_conversation_length(const kiln_conversation* conversation) {
  return conversation->conversation->length();
}

uint32_t kiln_conversation_capacity(const kiln_conversation* conversation) {
  return conversation->conversation->capacity();
}

uint32_t kiln_conversation_vocabulary(const kiln_conversation* conversation) {
  return conversation->conversation->vocabulary();
}

kiln_error* kiln_conversation_begin(kiln_conversation* conversation, const kiln_object* inputs,
                                    size_t count) {
  return WithDriver({conversation}, [&] {
    std::vector<kiln::TensorObject> objects;
    for (const kiln_object& input : ReadArray(inputs, count)) {
      KILN_ASSIGN_OR_RETURN(objects.emplace_back(), ReadObject(input));
    }
    return conversation->conversation->Begin(objects);
  });
}

kiln_error* kiln_conversation_feed(kiln_conversation* conversation, const int32_t* tokens,
                                   size_t count, const kiln_sampling* sampling, int32_t* next) {
  return WithDriver({conversation, next}, [&] {
    KILN_ASSIGN_OR_RETURN(const kiln_sampling given, kiln::ReadOptions(sampling));
    KILN_ASSIGN_OR_RETURN(
        *next, conversation->conversation->Feed(ReadArray(tokens, count),
                                                {given.temperature, given.top_k,
                                                 given.top_p == 0 ? 1 : given.top_p, given.seed}));
    return absl::OkStatus();
  });
}

kiln_error* kiln_conversation_logits(kiln_conversation* conversation, float* logits, size_t count) {
  return WithDriver({conversation, logits}, [&] {
    return conversation->conversation->ReadLogits({logits, count});
  });
}

kiln_error* kiln_conversation_rewind(kiln_conversation* conversation, uint32_t length) {
  return AtBoundary({conversation}, [&] { return conversation->conversation->Rewind(length); });
}
