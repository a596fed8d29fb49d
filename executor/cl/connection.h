#pragma once

#include <cstddef>

#include "executor/cl/api.h"

namespace kiln::cl {

// What the models of one device share. A borrowed context and queue are retained.
struct Connection {
  cl_device_id device = nullptr;
  size_t build_threads = 1;
  Owned<cl_context> context;
  // In order. Kiln's own is without profiling, which makes every launch dearer.
  Owned<cl_command_queue> queue;
};

}  // namespace kiln::cl
