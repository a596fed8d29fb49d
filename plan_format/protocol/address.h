#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace kiln {

struct Address {
  // Takes HOST:PORT, where HOST is a name, an IPv4 address or an IPv6 address in brackets.
  static absl::StatusOr<Address> Parse(const std::string& text);
  std::string ToString() const;

  // Whether the host is "localhost" or a loopback address. No name is looked up.
  bool IsLoopback() const;

  std::string host;
  int port = 0;
};

}  // namespace kiln
