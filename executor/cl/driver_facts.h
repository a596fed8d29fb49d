#pragma once

#include <cstddef>
#include <string>

// What OpenCL drivers offer but do not do well. The TensorFlow Lite GPU delegate and ML Drift avoid
// the same.
namespace kiln::cl {

// From CL_PLATFORM_NAME, CL_DEVICE_NAME and CL_DRIVER_VERSION. It is 0 unless the driver's command
// buffers are known to work.
size_t MostKernelsInCommandBuffer(const std::string& platform, const std::string& device,
                                  const std::string& driver);

// Whether cl_khr_fp16 is to be left alone on the device with that name.
bool AvoidsHalfArithmetic(const std::string& device);

}  // namespace kiln::cl
