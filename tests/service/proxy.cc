#include "tests/service/proxy.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace kiln {
namespace {

constexpr int kPollMs = 10;

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Returns the bytes that it moved; 0 or less ends the connection.
ssize_t Move(int from, int to, int64_t most) {
  std::array<char, 1 << 16> bytes;
  const ssize_t count = read(from, bytes.data(), std::min<int64_t>(bytes.size(), most));
  return count <= 0 ? count : send(to, bytes.data(), count, MSG_NOSIGNAL);
}

}  // namespace

Proxy::Proxy(const std::string& server)
    : server_port_(std::stoi(server.substr(server.rfind(':') + 1))),
      listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in own = Loopback(0);
  socklen_t size = sizeof(own);
  EXPECT_EQ(bind(listener_, reinterpret_cast<sockaddr*>(&own), size), 0);
  EXPECT_EQ(listen(listener_, 16), 0);
  getsockname(listener_, reinterpret_cast<sockaddr*>(&own), &size);
  address_ = "127.0.0.1:" + std::to_string(ntohs(own.sin_port));
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

Proxy::~Proxy() {
  thread_ = {};
  close(listener_);
}

void Proxy::Serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (pollfd waiting = {listener_, POLLIN}; poll(&waiting, 1, kPollMs) <= 0) continue;
    const int client = accept(listener_, nullptr, nullptr);
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    ++connections;
    sockaddr_in target = Loopback(server_port_);
    if (refusals > 0) {
      --refusals;
    } else if (connect(server, reinterpret_cast<sockaddr*>(&target), sizeof(target)) == 0) {
      Relay(client, server, stop);
    }
    close(client);
    close(server);
  }
}

void Proxy::Relay(int client, int server, const std::stop_token& stop) {
  std::this_thread::sleep_for(std::chrono::milliseconds(3 * round_trip_ms));
  for (int64_t sent = 0; !stop.stop_requested();) {
    const int64_t left = allowance - sent;
    if (left <= 0 && !stalls) return;
    std::array<pollfd, 2> ends = {{{client, POLLIN}, {left > 0 ? server : -1, POLLIN}}};
    if (poll(ends.data(), ends.size(), kPollMs) > 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(round_trip_ms / 2));
    if (ends[0].revents != 0 && Move(client, server, INT64_MAX) <= 0) return;
    if (ends[1].revents == 0) continue;
    const ssize_t count = Move(server, client, left);
    if (count <= 0) return;
    sent += count;
    bytes_down += count;
  }
}

}  // namespace kiln
