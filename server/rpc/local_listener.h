#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "plan_format/protocol/local_socket.h"

namespace kiln {

// A thread that passes on each connection of this process's user, until this object is destroyed.
class LocalListener {
 public:
  LocalListener(std::vector<Socket> listeners, std::function<void(Socket)> take);

 private:
  void Serve(const std::stop_token& stop) const;

  const std::vector<Socket> listeners_;
  const std::function<void(Socket)> take_;
  std::jthread thread_;
};

}  // namespace kiln
