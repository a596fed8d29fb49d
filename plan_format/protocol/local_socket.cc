#include "plan_format/protocol/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

std::vector<std::string> NamesOf(const Address& address) {
  const auto name = [&](const std::string& host) {
    return absl::StrCat("kiln/", host, ":", address.port);
  };
  if (!address.IsLoopback()) return {};
  if (address.host == "localhost") return {name("127.0.0.1"), name("[::1]")};
  // IPv6 has one loopback address, with many spellings.
  return {name(address.host.starts_with('[') ? "[::1]" : address.host)};
}

// `attach` is bind or connect.
bool Attach(const Socket& socket, const std::string& name,
            int (*attach)(int, const sockaddr*, socklen_t)) {
  // A leading zero makes the name abstract.
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t length = 1 + name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return attach(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address),
                offsetof(sockaddr_un, sun_path) + length) == 0;
}

bool HasOwnUserAsPeer(const Socket& socket) {
  ucred peer = {};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<std::vector<Socket>> ListenLocally(const Address& address) {
  std::vector<Socket> listeners;
  for (const std::string& name : NamesOf(address)) {
    const Socket& listener = listeners.emplace_back(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
    if (!listener || !Attach(listener, name, bind) ||
        listen(listener.descriptor(), SOMAXCONN) != 0) {
      const int cause = errno;
      return absl::ErrnoToStatus(cause, "cannot listen on the Unix socket @" + name);
    }
  }
  return listeners;
}

Socket AcceptOwnUser(const Socket& listener) {
  Socket accepted(accept4(listener.descriptor(), nullptr, nullptr, kSocketFlags));
  return HasOwnUserAsPeer(accepted) ? std::move(accepted) : Socket();
}

Socket ConnectToOwnServer(const Address& address) {
  for (const std::string& name : NamesOf(address)) {
    Socket connected(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
    if (Attach(connected, name, connect) && HasOwnUserAsPeer(connected)) return connected;
  }
  return Socket();
}

}  // namespace kiln
