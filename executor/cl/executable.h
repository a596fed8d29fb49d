#pragma once

#include <memory>

#include "executor/cl/connection.h"
#include "executor/runtime/backend.h"

namespace kiln::cl {

// A Context in which plans become Executables on this connection.
std::shared_ptr<Context> OpenContext(Connection connection);

}  // namespace kiln::cl
