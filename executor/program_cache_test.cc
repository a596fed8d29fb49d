#include "executor/runtime/program_cache.h"

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "executor/cl/devices.h"
#include "executor/gl/devices.h"
#include "executor/runtime/loaded_model.h"
#include "executor/test_support.h"
#include "executor/vk/devices.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> FilesIn(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

class ProgramCacheTest : public testing::Test {
 protected:
  ScratchFolder folder_;
  GpuInfo device_{.vendor = "ARM", .name = "Mali", .driver = {"2.1", "r32"}};
  ProgramCache cache_{folder_.path(), device_};
};

TEST_F(ProgramCacheTest, HitsOnlyForTheSameSourceOptionsAndDriver) {
  cache_.Store("source", "-O", "binary");
  EXPECT_EQ(ProgramCache(folder_.path(), device_).Find("source", "-O"), "binary");
  EXPECT_EQ(cache_.Find("source ", "-O"), std::nullopt);
  EXPECT_EQ(cache_.Find("source", ""), std::nullopt);
  EXPECT_EQ(cache_.Find("source-", "O"), std::nullopt);
  for (std::string* text :
       {&device_.vendor, &device_.name, &device_.driver[0], &device_.driver[1]}) {
    text->push_back('+');
    EXPECT_EQ(ProgramCache(folder_.path(), device_).Find("source", "-O"), std::nullopt) << *text;
    text->pop_back();
  }
}

TEST_F(ProgramCacheTest, AnyDamageIsAMiss) {
  cache_.Store("source", "", "binary");
  const fs::path path = FilesIn(folder_.path()).at(0);
  ASSERT_OK_AND_ASSIGN(const std::string entry, ReadFile(path));
  for (size_t i = 0; i < entry.size(); ++i) {
    std::string flipped = entry;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, entry.substr(0, i)}) {
      ASSERT_OK(WriteFileAtomically(path, damaged));
      EXPECT_EQ(cache_.Find("source", ""), std::nullopt) << i;
    }
  }
}

TEST_F(ProgramCacheTest, TrimsTheLeastRecentlyUsedOfItsOwnFiles) {
  const std::string binary(1000, 'b');
  ProgramCache cache(folder_.path(), device_, 2500);
  ASSERT_OK(WriteFileAtomically(folder_.path() / "notes.program", std::string(5000, 'n')));
  cache.Store("used", "", binary);
  cache.Store("unused", "", binary);
  for (const fs::path& path : FilesIn(folder_.path())) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  }
  EXPECT_EQ(cache.Find("used", ""), binary);
  cache.Store("new", "", binary);
  cache.Trim();
  EXPECT_EQ(cache.Find("used", ""), binary);
  EXPECT_EQ(cache.Find("new", ""), binary);
  EXPECT_EQ(cache.Find("unused", ""), std::nullopt);
  EXPECT_TRUE(fs::exists(folder_.path() / "notes.program"));
}

TEST_F(ProgramCacheTest, WritersThatShareAFolderNeverShowAMixture) {
  const auto write_and_read = [&](char letter) {
    ProgramCache cache(folder_.path(), device_);
    for (int round = 0; round < 20; ++round) {
      cache.Store("source", "", std::string(50'000, letter));
      cache.Trim();
      const std::string found = cache.Find("source", "").value_or("missing");
      EXPECT_TRUE(found == std::string(50'000, found[0]));
    }
  };
  std::thread other(write_and_read, 'a');
  write_and_read('b');
  other.join();
}

class CachedLoadTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    // Mesa offers binaries only while its own cache has a folder.
    setenv("MESA_SHADER_CACHE_DIR", testing::TempDir().c_str(), /*overwrite=*/0);
    constexpr std::array kFinders = {&cl::FindDevices, &gl::FindDevices, &vk::FindDevices};
    ASSERT_OK_AND_ASSIGN(const auto found, kFinders[static_cast<size_t>(GetParam())]());
    device_ = found[0].info;
    ASSERT_OK_AND_ASSIGN(context_, found[0].open());
    plan_.kernels.resize(1);
    plan_.operations = {BinaryOperation(0, x(), x(), plan_.outputs[0].region)};
  }

  Region x() const { return plan_.inputs[0].region; }

  // The code that the back end gives the driver for a plan's only kernel.
  std::string SourceOf(const Plan& plan) const {
    return plan.kernels[0].source + plan.kernels[0].binary +
           (GetParam() == Backend::kOpenCl ? "\n" : "");
  }

  // Goes past Device, which keeps no binaries for OpenCL on a CPU.
  absl::StatusOr<std::unique_ptr<Model>> Load(const Plan& plan, const fs::path& folder) const {
    ProgramCache cache(folder, device_);
    return LoadModel(plan, context_, cache);
  }

  float LoadAndApplyToThree(const Plan& plan, const fs::path& folder) const {
    const auto model = Load(plan, folder);
    EXPECT_OK(model);
    return model.ok() ? InferFloats(**model, {3, 3, 3, 3}).at(0) : 0;
  }

  ScratchFolder folder_;
  GpuInfo device_;
  std::shared_ptr<Context> context_;
  Plan plan_ = ExamplePlan(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, CachedLoadTest, kEveryBackend, BackendName);

// Vulkan takes the module along with its cache: see DriverFaultTest.
using CachedSourceTest = CachedLoadTest;
INSTANTIATE_TEST_SUITE_P(Backends, CachedSourceTest,
                         testing::Values(Backend::kOpenCl, Backend::kOpenGl), BackendName);

TEST_P(CachedSourceTest, RunsTheCachedBinaryInsteadOfTheSource) {
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path()), 6);
  ProgramCache cache(folder_.path(), device_);
  const auto binary = cache.Find(SourceOf(plan_), "");
  ASSERT_TRUE(binary.has_value());

  plan_.kernels[0].source = "This does not compile.";
  cache.Store(SourceOf(plan_), "", *binary);
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path()), 6);
}

TEST_P(CachedLoadTest, ADeviceKeepsBinariesUnlessItIsOpenClOnACpu) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({GetParam(), "0", folder_.path()}));
  ASSERT_OK(device->Load(plan_));
  EXPECT_EQ(fs::is_empty(folder_.path()), GetParam() == Backend::kOpenCl && device_.is_cpu);
}

TEST_P(CachedLoadTest, ReplacesADamagedEntry) {
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path()), 6);
  fs::resize_file(FilesIn(folder_.path()).at(0), 100);
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path()), 6);
  EXPECT_TRUE(ProgramCache(folder_.path(), device_).Find(SourceOf(plan_), "").has_value());
}

TEST_P(CachedLoadTest, ReplacesABinaryThatTheDriverRefuses) {
  const std::string stale(500, 's');
  ProgramCache cache(folder_.path(), device_);
  cache.Store(SourceOf(plan_), "", stale);
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path()), 6);
  EXPECT_NE(cache.Find(SourceOf(plan_), "").value_or(stale), stale);
}

TEST_P(CachedLoadTest, LoadsWhenTheFolderCannotBeWritten) {
  ASSERT_OK(WriteFileAtomically(folder_.path() / "file", "in the way"));
  EXPECT_EQ(LoadAndApplyToThree(plan_, folder_.path() / "file" / "programs"), 6);
}

}  // namespace
}  // namespace kiln
