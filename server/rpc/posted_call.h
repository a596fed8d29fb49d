#pragma once

#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "server/rpc/call.h"
#include "server/rpc/http_listener.h"

namespace kiln {

// An HTTP request whose body is one encoded message. The request must outlive it.
class PostedCall : public Call {
 public:
  explicit PostedCall(const HttpRequest& request) : request_(request) {}

  std::string host() const override { return request_.host; }
  std::string token() const override {
    return std::string(absl::StripPrefix(request_.header("Authorization"), "Bearer "));
  }
  std::string certificate() const override { return ""; }
  bool is_own_user() const override { return false; }
  bool is_device_only() const override { return true; }

  bool Receive(std::string& message) override {
    message = request_.body;
    return !std::exchange(was_received_, true);
  }
  absl::Status Send(const std::string& head, const SharedBytes& /*owner*/,
                    std::string_view part) override {
    answer_.append(head).append(part);
    return absl::OkStatus();
  }

  const std::string& answer() const { return answer_; }

 private:
  const HttpRequest& request_;
  bool was_received_ = false;
  std::string answer_;
};

}  // namespace kiln
