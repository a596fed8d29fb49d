#pragma once

#include <memory>

#include "executor/runtime/backend.h"
#include "executor/vk/connection.h"

namespace kiln::vk {

// A Context in which plans become Executables on this connection.
std::shared_ptr<Context> OpenContext(std::shared_ptr<const Connection> connection);

}  // namespace kiln::vk
