#pragma once

#include <variant>

#include "server/config.h"

namespace kiln {

inline constexpr int kUsageError = 2;

// The configuration, or the exit status once help or an error has been printed.
std::variant<ServerConfig, int> ParseFlags(int argc, char** argv);

}  // namespace kiln
