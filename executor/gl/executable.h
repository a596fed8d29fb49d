#pragma once

#include <memory>

#include "executor/backend.h"
#include "executor/gl/context_thread.h"

namespace kiln::gl {

// A Context whose Executables do all their work on this thread.
std::shared_ptr<Context> OpenContext(std::shared_ptr<ContextThread> thread);

}  // namespace kiln::gl
