// A forked child gets an error where it would wait for its parent's threads, and can exit.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "compiler/compiler.h"
#include "executor/api/boundary.h"
#include "kiln/client.h"
#include "plan_format/support/scratch_folder.h"
#include "tests/library/fixture.h"

namespace kiln {
namespace {

// The child ends through the drivers' exit handlers. The alarm only turns a hang into a failure.
void ExpectInChild(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

class ForkTest : public testing::TestWithParam<int32_t> {};

TEST_P(ForkTest, AChildCannotUseItsParentsDriver) {
  const kiln_device_options options = {sizeof(options), GetParam()};
  kiln_device* device = nullptr;
  ASSERT_OK(TakeError(kiln_device_open(&options, &device)));
  size_t size = 0;
  const auto* info = static_cast<const char*>(kiln_device_gpu_info(device, &size));
  const std::string file =
      Compilation::Create(MaskNetwork(), DecodeGpuInfo({info, size}).value(), {})
          ->BuildPlan()
          .value();
  kiln_plan* plan = nullptr;
  ASSERT_OK(TakeError(kiln_plan_decode(file.data(), file.size(), 1, &plan)));
  kiln_model* model = nullptr;
  ASSERT_OK(TakeError(kiln_model_load(device, plan, &model)));
  ASSERT_OK(TakeError(kiln_model_profile(model, 1)));
  const auto free_all = [&] {
    kiln_model_free(model);
    kiln_plan_free(plan);
    kiln_device_free(device);
  };

  ExpectInChild([&] {
    int has_finished = 0;
    kiln_device* other_device = nullptr;
    kiln_model* other_model = nullptr;
    for (kiln_error* error :
         {kiln_model_profile(model, 1), kiln_model_run(model, KILN_FOREVER),
          kiln_model_start(model), kiln_model_wait(model, KILN_FOREVER, &has_finished),
          kiln_model_reset_state(model), kiln_model_load(device, plan, &other_model),
          kiln_device_open(&options, &other_device)}) {
      EXPECT_ERROR(TakeError(error), "was forked");
    }
    free_all();
  });
  EXPECT_OK(TakeError(kiln_model_profile(model, 1)));
  free_all();
}

// Mesa's OpenGL ES keeps its threads, and joins them even as a child exits. So it comes last.
INSTANTIATE_TEST_SUITE_P(, ForkTest,
                         testing::Values(KILN_BACKEND_CL, KILN_BACKEND_VK, KILN_BACKEND_GL));

TEST(ClientForkTest, AChildCannotUseItsParentsClient) {
  const ScratchFolder cache;
  // A port of this test's, on which nothing listens.
  const int port = socket(AF_INET, SOCK_STREAM, 0);
  const absl::Cleanup closer = [port] { close(port); };
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(port, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(port, reinterpret_cast<sockaddr*>(&address), &size), 0);
  const std::string server = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  const kiln_client_options options = {sizeof(options), server.c_str(), cache.path().c_str()};
  kiln_client* client = nullptr;
  ASSERT_OK(TakeError(kiln_client_open(&options, &client)));
  ExpectInChild([&] {
    int has_news = 0;
    kiln_model* model = nullptr;
    kiln_client* other = nullptr;
    for (kiln_error* error : {kiln_client_load(client, "name", nullptr, nullptr, &model),
                              kiln_client_await_refresh(client, KILN_FOREVER, &has_news),
                              kiln_client_open(&options, &other)}) {
      EXPECT_ERROR(TakeError(error), "was forked");
    }
    kiln_client_free(client);
  });
  kiln_client_free(client);
}

}  // namespace
}  // namespace kiln
