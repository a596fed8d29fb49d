#pragma once

#include <memory>

#include "executor/gl/borrowed_context.h"
#include "executor/gl/context_thread.h"
#include "executor/runtime/backend.h"

namespace kiln::gl {

// A Context whose Executables do all their work in this OpenGL ES context.
std::shared_ptr<Context> OpenContext(std::shared_ptr<ContextThread> own);
std::shared_ptr<Context> OpenContext(std::shared_ptr<BorrowedContext> borrowed);

}  // namespace kiln::gl
