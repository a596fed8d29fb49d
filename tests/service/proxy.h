#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace kiln {

// A loopback port that passes connections on to a server, one at a time, and can break them.
class Proxy {
 public:
  explicit Proxy(const std::string& server);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  const std::string& address() const { return address_; }

  // All that the server has sent through it.
  std::atomic<int64_t> bytes_down = 0;
  std::atomic<int> connections = 0;
  // So many more connections are closed at once.
  std::atomic<int> refusals = 0;
  // Each connection carries this much from the server. Then it is closed, or with `stalls` left
  // silent.
  std::atomic<int64_t> allowance = INT64_MAX;
  std::atomic<bool> stalls = false;
  // A connection opens after three of these, as with DNS, TCP and TLS, and bytes take half of one.
  std::atomic<int> round_trip_ms = 0;

 private:
  void Serve(const std::stop_token& stop);
  void Relay(int client, int server, const std::stop_token& stop);

  int server_port_;
  int listener_;
  std::string address_;
  std::jthread thread_;
};

}  // namespace kiln
