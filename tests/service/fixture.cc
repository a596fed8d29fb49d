#include "tests/service/fixture.h"

#include "client/remote_source.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/support/files.h"

namespace kiln {

std::string SmallModel(uint32_t seed, int64_t channels, int pairs) {
  tflite::ModelWriter writer;
  int x = writer.Input({1, 9, 9, channels});
  for (int layer = 0; layer < 2 * pairs; ++layer) {
    const int64_t window = layer % 2 == 0 ? 3 : 1;
    const int weights = writer.RandomFloats({channels, window, window, channels}, seed);
    const int bias = writer.RandomFloats({channels}, seed);
    x = writer.Apply("CONV_2D", {x, weights, bias},
                     tflite::fb::CreateConv2DOptions(writer.buffer(), tflite::fb::Padding::SAME, 1,
                                                     1, tflite::fb::Activation::RELU));
  }
  return writer.Finish({x});
}

PlanRequest RequestFor(const std::string& model) {
  return {ModelRef::FromBytes(model),
          {.vendor = "Acme", .name = "Rocket", .driver = {"1.0"}, .compute_units = 4}};
}

std::vector<std::filesystem::path> FilesUnder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

void FlipLastByte(const std::filesystem::path& file) {
  ASSERT_OK_AND_ASSIGN(std::string contents, ReadFile(file));
  contents.back() ^= 1;
  ASSERT_OK(WriteFileAtomically(file, contents));
}

void ServiceTest::StartServer() {
  StopServer();
  ASSERT_OK_AND_ASSIGN(server_, Server::Start(config_));
  config_.listen = server_->address();
  ASSERT_OK_AND_ASSIGN(admin_, AdminClient::Open({config_.listen}));
}

std::unique_ptr<PlanSource> ServiceTest::Client(const std::string& device) {
  return OpenRemoteSource({config_.listen}, CacheOf(device)).value();
}

FetchedPlan ServiceTest::Fetch(const std::string& device, const PlanRequest& request) {
  absl::StatusOr<FetchedPlan> plan = Client(device)->GetPlan(request);
  EXPECT_OK(plan);
  return std::move(plan).value_or(FetchedPlan());
}

}  // namespace kiln
