#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <future>

#include "tests/service/fixture.h"

namespace kiln {
namespace {

using testing::HasSubstr;

// The standard services, as a client that has none of Kiln's code sees them.
class ProtocolTest : public ServiceTest {
 protected:
  // Sends one encoded message, and returns the one that comes back.
  std::string Call(const std::string& method, const std::string& message) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    grpc::GenericStub stub(
        grpc::CreateCustomChannel(config_.listen, grpc::InsecureChannelCredentials(), arguments));
    grpc::ClientContext context;
    const grpc::Slice slice(message);
    const grpc::ByteBuffer request(&slice, 1);
    grpc::ByteBuffer response;
    std::promise<grpc::Status> done;
    stub.UnaryCall(&context, method, {}, &request, &response,
                   [&](const grpc::Status& status) { done.set_value(status); });
    const grpc::Status status = done.get_future().get();
    grpc::Slice bytes;
    EXPECT_TRUE(status.ok() && response.DumpToSingleSlice(&bytes).ok()) << status.error_message();
    return {bytes.begin(), bytes.end()};
  }
};

TEST_F(ProtocolTest, HealthSaysServing) {
  EXPECT_EQ(Call("/grpc.health.v1.Health/Check", ""), "\x08\x01");
}

TEST_F(ProtocolTest, ReflectionListsAndDescribesTheServices) {
  const std::string method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  const std::string list_services = "\x3a\x01*";
  const std::string file_containing_symbol = "\x22\x0dkiln.v1.Plans";
  EXPECT_THAT(Call(method, list_services),
              testing::AllOf(HasSubstr("kiln.v1.Plans"), HasSubstr("kiln.v1.Tuning"),
                             HasSubstr("kiln.v1.Admin")));
  EXPECT_THAT(Call(method, file_containing_symbol), HasSubstr("plan_formats"));
}

}  // namespace
}  // namespace kiln
