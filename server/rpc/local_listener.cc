#include "server/rpc/local_listener.h"

#include <poll.h>
#include <sys/socket.h>

#include <utility>

#include "plan_format/support/periodic.h"

namespace kiln {

LocalListener::LocalListener(std::vector<Socket> listeners, std::function<void(Socket)> take)
    : listeners_(std::move(listeners)),
      take_(std::move(take)),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void LocalListener::Serve(const std::stop_token& stop) const {
  // A connection that cannot be accepted for want of descriptors stays ready.
  constexpr absl::Duration kPauseAfterRefusal = absl::Microseconds(100);
  constexpr int kLongestWaitMs = 1000;
  std::vector<pollfd> watched;
  for (const Socket& listener : listeners_) watched.push_back({listener.descriptor(), POLLIN});
  const std::stop_callback wake(stop, [this] {
    for (const Socket& listener : listeners_) shutdown(listener.descriptor(), SHUT_RDWR);
  });
  while (!stop.stop_requested()) {
    if (poll(watched.data(), watched.size(), kLongestWaitMs) <= 0) continue;
    for (size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (Socket accepted = AcceptOwnUser(listeners_[i])) {
        take_(std::move(accepted));
      } else {
        Sleep(kPauseAfterRefusal, stop);
      }
    }
  }
}

}  // namespace kiln
