#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/fetch/remote_source.h"
#include "plan_format/service/admin.pb.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"
#include "server/server.h"
#include "server/storage/database.h"
#include "tests/service/models.h"

namespace kiln {

// For an imagined OpenCL device.
PlanRequest RequestFor(const std::string& model);

// In one piece.
std::string Joined(const PlanFile& file);

std::vector<std::filesystem::path> FilesUnder(const std::filesystem::path& folder);
void FlipLastByte(const std::filesystem::path& file);

// A message from Protobuf's text format.
void ParseText(const std::string& text, google::protobuf::Message& message);
template <typename Message>
Message Text(const std::string& text) {
  Message message;
  ParseText(text, message);
  return message;
}

// A server in this process, on a loopback port of its own. It keeps its state in SQLite and a
// folder, or in the PostgreSQL and S3 that KILN_TEST_POSTGRES and KILN_TEST_S3 name; see
// tests/fleet.
class ServiceTest : public testing::Test {
 protected:
  ServiceTest();
  void SetUp() override { StartServer(); }

  // On the same storage and port as before.
  void StartServer();
  void StopServer() { server_.reset(); }
  // The next start is on empty storage.
  void UseNewStorage();

  // A new client each time. Clients of one `device` share a cache folder.
  RemoteOptions OptionsOf(const std::string& device) const;
  std::shared_ptr<RemoteSource> Client(const std::string& device) const;
  FetchedPlan Fetch(const std::string& device, const PlanRequest& request);
  // Once it has its self-check.
  FetchedPlan FetchChecked(const std::string& device, const PlanRequest& request);

  // `more` is part of a PublishRequest, as text.
  absl::StatusOr<v1::Published> Publish(const std::string& name, const std::string& model,
                                        const std::string& more = "");
  v1::Stats Stats() { return admin_.Ask<v1::Stats>(v1::GetStatsRequest()).value(); }
  absl::StatusOr<v1::Removal> Collect(const std::string& more = "");
  template <typename Request, typename Response = v1::Empty>
  absl::StatusOr<Response> Ask(const std::string& text) {
    return admin_.Ask<Response>(Text<Request>(text));
  }

  std::filesystem::path CacheOf(const std::string& device) const { return folder_.path() / device; }
  std::vector<std::filesystem::path> KeptFiles(const std::string& device) const {
    return FilesUnder(CacheOf(device) / "remote/files");
  }
  SqlConnector Catalog() const;
  std::unique_ptr<BlobStore> Blobs() const;
  std::string BlobOf(const std::string& contents) const;
  void ReplaceBlob(const std::string& contents, const std::string& replacement) const;

  ScratchFolder folder_;
  ServerConfig config_{.listen = "127.0.0.1:0"};
  std::unique_ptr<Server> server_;
  Connection admin_;
  const std::string model_ = SmallModel();
  PlanRequest request_ = RequestFor(model_);
};

}  // namespace kiln
