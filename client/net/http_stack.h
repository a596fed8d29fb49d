#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace kiln {

// One request. kiln_http_call has the contract.
struct HttpCall {
  const char* method = "GET";
  std::string url;
  std::vector<std::string> headers;
  std::string body;
  double connect_seconds = 0;
  std::function<bool(int status, std::string_view piece)> receive;
  std::function<bool()> is_wanted;
};

// Makes the call, and fails if no whole answer came. Thread-safe.
using HttpStack = std::function<absl::Status(const HttpCall&)>;

}  // namespace kiln
