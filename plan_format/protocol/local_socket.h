#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/address.h"

// How a server on loopback and the clients of its own user find each other. TCP cannot tell one
// user from another, or from those behind a proxy. So the server also listens on an abstract Unix
// socket that is named after its address, and each end asks the kernel who the other is. There is
// no secret to keep or to lose, and the name ends with the server's process.
namespace kiln {

// An open socket that does not block, or none.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(other.Release()) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  // The caller closes it.
  int Release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_ = -1;
};

// One listener for each loopback address that the host stands for, and so none for another host.
absl::StatusOr<std::vector<Socket>> ListenLocally(const Address& address);

// Each gives none unless the other end belongs to this process's user.
Socket AcceptOwnUser(const Socket& listener);
Socket ConnectToOwnServer(const Address& address);

}  // namespace kiln
