// An OpenCL layer, named in OPENCL_LAYERS, that gives the real driver the faults of a bad one.
//
//   UNSOUND_VERSION  Replaces the driver's version.
//   UNSOUND_TEXT     A program whose source holds this has the fault. Unset: every program has.
//   UNSOUND_FAULT    "wrong": its kernels write nothing. "crash" or "hang": so ends its build.
//                    "binaries": every binary is rejected.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

const cl_icd_dispatch* driver = nullptr;

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

cl_int Answer(const void* answer, size_t size, size_t room, void* value, size_t* size_out) {
  if (size_out != nullptr) *size_out = size;
  if (value != nullptr && room < size) return CL_INVALID_VALUE;
  if (value != nullptr) std::memcpy(value, answer, size);
  return CL_SUCCESS;
}

cl_int GetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value,
                     size_t* size_out) {
  const std::string version = Setting("UNSOUND_VERSION");
  if (name == CL_DRIVER_VERSION && !version.empty())
    return Answer(version.c_str(), version.size() + 1, room, value, size_out);
  return driver->clGetDeviceInfo(device, name, room, value, size_out);
}

cl_program CreateFromSource(cl_context context, cl_uint count, const char** texts,
                            const size_t* sizes, cl_int* error) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i)
    source.append(texts[i], sizes != nullptr && sizes[i] > 0 ? sizes[i] : std::strlen(texts[i]));
  const std::string fault =
      source.find(Setting("UNSOUND_TEXT")) == std::string::npos ? "" : Setting("UNSOUND_FAULT");
  if (fault == "crash") kill(getpid(), SIGKILL);
  if (fault == "hang") pause();
  for (size_t at = 0; fault == "wrong" && (at = source.find("kernel ", at)) != std::string::npos;) {
    at = source.find('{', at);
    source.insert(at + 1, "return;");
  }
  const char* text = source.c_str();
  return driver->clCreateProgramWithSource(context, 1, &text, nullptr, error);
}

cl_program RejectBinary(cl_context, cl_uint, const cl_device_id*, const size_t*,
                        const unsigned char**, cl_int*, cl_int* error) {
  *error = CL_INVALID_BINARY;
  return nullptr;
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return Answer(&version, sizeof(version), param_value_size, param_value, param_value_size_ret);
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                   cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  // The loader fills what is left null.
  static cl_icd_dispatch layer = {};
  driver = target_dispatch;
  layer.clGetDeviceInfo = GetDeviceInfo;
  layer.clCreateProgramWithSource = CreateFromSource;
  if (Setting("UNSOUND_FAULT") == "binaries") layer.clCreateProgramWithBinary = RejectBinary;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof(layer) / sizeof(void*));
  *layer_dispatch_ret = &layer;
  return CL_SUCCESS;
}
