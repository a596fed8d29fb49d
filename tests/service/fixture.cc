#include "tests/service/fixture.h"

#include <google/protobuf/text_format.h>

#include <cstdlib>

#include "absl/time/clock.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/support/files.h"

namespace kiln {

PlanRequest RequestFor(const std::string& model) {
  return {ModelRef::FromBytes(SharedBytes(model)),
          {.vendor = "Acme", .name = "Rocket", .driver = {"1.0"}, .compute_units = 4}};
}

std::vector<std::filesystem::path> FilesUnder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

std::string Joined(const PlanFile& file) {
  std::string bytes;
  EXPECT_OK(file.Write(AppendingTo(bytes)));
  return bytes;
}

void FlipLastByte(const std::filesystem::path& file) {
  ASSERT_OK_AND_ASSIGN(std::string contents, ReadFile(file));
  contents.back() ^= 1;
  ASSERT_OK(WriteFileAtomically(file, contents));
}

void ParseText(const std::string& text, google::protobuf::Message& message) {
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
}

ServiceTest::ServiceTest() {
  config_.workers.program = "server/kiln-server";
  config_.rpc.drain = absl::Milliseconds(200);
  // So that clients come over TCP, as devices do, and need no token.
  config_.rpc.insecure = true;
  UseNewStorage();
}

void ServiceTest::UseNewStorage() {
  const std::string name = "test" + RandomHex(8);
  config_.data = folder_.path() / name;
  if (const char* url = std::getenv("KILN_TEST_POSTGRES")) {
    EXPECT_OK(Database(PostgresConnector(url)).Change([&](Sql& sql) {
      sql.RunScript("CREATE SCHEMA " + name);
    }));
    config_.catalog = absl::StrCat(url, "?options=-csearch_path%3D", name);
  }
  if (const char* endpoint = std::getenv("KILN_TEST_S3")) {
    config_.s3 = {.url = "s3://kiln/" + name,
                  .endpoint = endpoint,
                  .access_key = "test",
                  .secret_key = "test-secret"};
  }
}

void ServiceTest::StartServer() {
  StopServer();
  ASSERT_OK_AND_ASSIGN(server_, Server::Start(config_));
  config_.listen = server_->address();
  ASSERT_OK_AND_ASSIGN(
      admin_, Connection::Open({.address = config_.listen, .token = config_.rpc.admin_token}));
}

RemoteOptions ServiceTest::OptionsOf(const std::string& device) const {
  return {{config_.listen}, {CacheOf(device)}};
}

std::shared_ptr<RemoteSource> ServiceTest::Client(const std::string& device) const {
  return RemoteSource::Open(OptionsOf(device)).value();
}

absl::StatusOr<v1::Published> ServiceTest::Publish(const std::string& name,
                                                   const std::string& model,
                                                   const std::string& more) {
  auto request = Text<v1::PublishRequest>(more);
  request.set_name(name);
  (request.members().empty() ? request.add_members() : request.mutable_members(0))
      ->set_model(Digest::Of(model).Hex());
  return WithUpload([&] { return admin_.Ask<v1::Published>(request); },
                    [&] { return admin_.UploadFile("model", model); });
}

absl::StatusOr<v1::Removal> ServiceTest::Collect(const std::string& more) {
  return Ask<v1::CollectGarbageRequest, v1::Removal>("spare_seconds: 0 " + more);
}

SqlConnector ServiceTest::Catalog() const {
  return config_.catalog.empty() ? SqliteConnector(config_.data / "catalog.sqlite")
                                 : PostgresConnector(config_.catalog);
}

std::unique_ptr<BlobStore> ServiceTest::Blobs() const {
  return (config_.s3.url.empty() ? OpenFolderBlobStore(config_.data / "blobs")
                                 : OpenS3BlobStore(config_.s3))
      .value();
}

std::string ServiceTest::BlobOf(const std::string& contents) const {
  const std::vector<std::string> keys = Blobs()->List().value();
  const auto found = std::ranges::find_if(
      keys, [&](const std::string& key) { return key.starts_with(Digest::Of(contents).Hex()); });
  return found == keys.end() ? "" : *found;
}

void ServiceTest::ReplaceBlob(const std::string& contents, const std::string& replacement) const {
  const std::string key = BlobOf(contents);
  ASSERT_OK(Blobs()->Remove(key));
  ASSERT_OK(replacement.empty() ? absl::OkStatus() : Blobs()->Put(key, replacement));
}

FetchedPlan ServiceTest::FetchChecked(const std::string& device, const PlanRequest& request) {
  for (;; absl::SleepFor(absl::Milliseconds(10))) {
    if (FetchedPlan plan = Fetch(device, request); !plan.is_check_pending) return plan;
  }
}

FetchedPlan ServiceTest::Fetch(const std::string& device, const PlanRequest& request) {
  absl::StatusOr<FetchedPlan> plan = Client(device)->GetPlan(request);
  EXPECT_OK(plan);
  return std::move(plan).value_or(FetchedPlan());
}

}  // namespace kiln
