// The S3 store against a server that fails as it is told to.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/time/clock.h"
#include "plan_format/protocol/local_socket.h"
#include "plan_format/support/status_matchers.h"
#include "server/storage/blob_store.h"

namespace kiln {
namespace {

std::string Answer(int status, const std::string& body) {
  return absl::StrCat("HTTP/1.1 ", status,
                      " X\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
}

std::string Refusal(int status, const std::string& code) {
  return Answer(status, "<Error><Code>" + code + "</Code></Error>");
}

class S3Test : public testing::Test {
 protected:
  struct Request {
    absl::Time time;
    std::string text;
  };

  void SetUp() override {
    sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(own);
    ASSERT_EQ(bind(listener_.descriptor(), reinterpret_cast<sockaddr*>(&own), size), 0);
    ASSERT_EQ(listen(listener_.descriptor(), 16), 0);
    ASSERT_EQ(getsockname(listener_.descriptor(), reinterpret_cast<sockaddr*>(&own), &size), 0);
    thread_ = std::jthread([this] {
      while (const Socket client{accept(listener_.descriptor(), nullptr, nullptr)}) Serve(client);
    });
    ASSERT_OK_AND_ASSIGN(
        store_, OpenS3BlobStore({.url = "s3://models.example/kiln",
                                 .endpoint = absl::StrCat("http://127.0.0.1:", ntohs(own.sin_port)),
                                 .access_key = "test",
                                 .secret_key = "test-secret"}));
  }
  void TearDown() override { shutdown(listener_.descriptor(), SHUT_RDWR); }

  // The next requests get these bytes, and all later ones succeed.
  void FailWith(std::deque<std::string> answers) {
    const std::lock_guard lock(mutex_);
    answers_ = std::move(answers);
    requests_.clear();
  }
  std::vector<Request> Requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

  std::unique_ptr<BlobStore> store_;

 private:
  // Every upload in these tests ends with "whole.".
  void Serve(const Socket& client) {
    std::string text;
    while (!text.ends_with(text.starts_with("PUT") ? "whole." : "\r\n\r\n")) {
      std::array<char, 4096> bytes;
      const ssize_t count = read(client.descriptor(), bytes.data(), bytes.size());
      if (count <= 0) return;
      text.append(bytes.data(), count);
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back({absl::Now(), text});
    if (answers_.empty()) answers_.push_back(Answer(200, "contents"));
    send(client.descriptor(), answers_.front().data(), answers_.front().size(), MSG_NOSIGNAL);
    answers_.pop_front();
  }

  const Socket listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::mutex mutex_;
  std::deque<std::string> answers_;
  std::vector<Request> requests_;
  std::jthread thread_;
};

TEST_F(S3Test, EachKindOfTransientFailureIsRetried) {
  const std::string whole = Answer(200, "half of it");
  for (const std::string& failure :
       {Refusal(400, "RequestTimeout"), Refusal(500, "InternalError"), Refusal(503, "SlowDown"),
        Answer(429, ""), std::string(), whole.substr(0, whole.size() - 5)}) {
    SCOPED_TRACE(failure);
    FailWith({failure});
    EXPECT_EQ(store_->Read("a.1", 0, 100).value_or(""), "contents");
    FailWith({failure});
    EXPECT_OK(store_->Put("a.1", "It is sent whole."));
    ASSERT_EQ(Requests().size(), 2);
    EXPECT_TRUE(Requests()[1].text.starts_with("PUT /models.example/kiln/a.1 "));
  }
}

TEST_F(S3Test, PausesGrowAndAttemptsEnd) {
  FailWith(std::deque(100, Refusal(503, "SlowDown")));
  EXPECT_ERROR(store_->Remove("a.1"), "503 SlowDown");
  const std::vector<Request> requests = Requests();
  ASSERT_EQ(requests.size(), 5);
  // Only from below, which no load on the machine can break.
  for (size_t i = 1; i < requests.size(); ++i)
    EXPECT_GE(requests[i].time - requests[i - 1].time, absl::Milliseconds(50 << i));
}

TEST_F(S3Test, ARefusalIsFinal) {
  FailWith({Refusal(403, "AccessDenied"), Refusal(404, "NoSuchKey")});
  EXPECT_ERROR(store_->Remove("a.1"), "AccessDenied");
  EXPECT_TRUE(absl::IsNotFound(store_->Read("a.1", 0, 1).status()));
  EXPECT_EQ(Requests().size(), 2);
}

TEST(S3AddressTest, ABucketWithADotGoesInThePath) {
  const S3Options options = {.region = "eu-west-1"};
  EXPECT_EQ(S3BucketUrl(options, "my-models"), "https://my-models.s3.eu-west-1.amazonaws.com/");
  EXPECT_EQ(S3BucketUrl(options, "my.models"), "https://s3.eu-west-1.amazonaws.com/my.models/");
}

}  // namespace
}  // namespace kiln
