#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/admin_client.h"
#include "client/plan_source.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"
#include "server/server.h"

namespace kiln {

// Pairs of convolutions, as a .tflite file. Models of one size differ only in their weights.
std::string SmallModel(uint32_t seed = 0, int64_t channels = 8, int pairs = 1);

// For an imagined OpenCL device.
PlanRequest RequestFor(const std::string& model);

std::vector<std::filesystem::path> FilesUnder(const std::filesystem::path& folder);
void FlipLastByte(const std::filesystem::path& file);

// A server in this process, on a loopback port of its own.
class ServiceTest : public testing::Test {
 protected:
  void SetUp() override { StartServer(); }

  // On the same folder and port as before.
  void StartServer();
  void StopServer() { server_.reset(); }

  // A new client each time. Clients of one `device` share a cache folder.
  std::unique_ptr<PlanSource> Client(const std::string& device);
  FetchedPlan Fetch(const std::string& device, const PlanRequest& request);
  ServerStats Stats() { return admin_->GetStats().value(); }

  std::filesystem::path CacheOf(const std::string& device) const { return folder_.path() / device; }
  std::filesystem::path BlobOf(const std::string& contents) const {
    return config_.data / "blobs" / Digest::Of(contents).Hex();
  }

  ScratchFolder folder_;
  ServerConfig config_{.listen = "127.0.0.1:0", .data = folder_.path() / "server"};
  std::unique_ptr<Server> server_;
  std::unique_ptr<AdminClient> admin_;
  const std::string model_ = SmallModel();
  PlanRequest request_ = RequestFor(model_);
};

}  // namespace kiln
