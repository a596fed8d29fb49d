#include <deque>

#include "client/cache/device_cache.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

namespace fs = std::filesystem;

constexpr size_t kConstantBytes = 4000;

// A plan with a constant for each letter, which is filled with it.
std::string PlanWith(const std::string& letters, const std::string& comment = "") {
  Plan plan = SamplePlan();
  plan.kernels[0].source += comment;
  plan.constants.clear();
  std::deque<std::string> contents;
  plan.buffers.push_back({BufferRole::kConstants, letters.size() * kConstantBytes});
  for (const char letter : letters) {
    const Region region = {static_cast<uint32_t>(plan.buffers.size() - 1),
                           contents.size() * kConstantBytes, kConstantBytes};
    plan.constants.push_back({region, contents.emplace_back(kConstantBytes, letter)});
  }
  return EncodePlan(plan);
}

std::string NameOf(const std::string& file) { return Digest::Of(file).Hex(); }

class FileCacheTest : public testing::Test {
 protected:
  // Keeps the plan as a download does, and returns which segments that took.
  std::vector<uint32_t> Fetch(const std::string& file) {
    PlanAssembly assembly = cache_.StartAssembly(*PlanManifest::Of(file, Digest::Of(file)));
    const Pack pack = assembly.Missing();
    if (!pack.segments.empty()) {
      PartialDownload part = cache_.StartDownload(pack);
      for (const auto [offset, size] : pack.ranges)
        EXPECT_OK(part.Append(file.substr(offset, size)));
      EXPECT_TRUE(assembly.AddDownloaded(part.Finish().value()));
      EXPECT_OK(cache_.KeepDownload(pack, part));
    }
    EXPECT_OK(cache_.KeepPlan(assembly));
    EXPECT_TRUE(Holds(file));
    return pack.segments;
  }

  bool Holds(const std::string& file) const {
    std::string joined;
    const PlanFile kept = cache_.ReadPlan(NameOf(file)).value_or(PlanFile());
    return kept.Write(AppendingTo(joined)).ok() && joined == file;
  }

  std::vector<fs::path> Files() const {
    return {fs::directory_iterator(folder_.path() / "files"), fs::directory_iterator()};
  }
  size_t ConstantsOnDisk() const {
    size_t count = 0;
    for (const fs::path& path : Files()) {
      const std::string bytes = *ReadFile(path);
      for (char letter = 'a'; letter <= 'z'; ++letter)
        count += bytes.find(std::string(kConstantBytes, letter)) != std::string::npos ? 1 : 0;
    }
    return count;
  }
  fs::path PathOf(const std::string& file) const {
    return folder_.path() / "files" / (NameOf(file) + ".file");
  }

  const ScratchFolder folder_;
  Bundle bundle_;
  FileCache cache_{folder_.path(), /*capacity=*/0, Sync::kNo, bundle_};
  const std::string first_ = PlanWith("abcd");
};

TEST_F(FileCacheTest, PlansShareTheirConstantsWhereverThoseLie) {
  EXPECT_THAT(Fetch(first_), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(Fetch(PlanWith("dcba", "longer")), ElementsAre(0));
  EXPECT_THAT(Fetch(PlanWith("aebfcd")), ElementsAre(0, 2, 4));
  EXPECT_THAT(Fetch(PlanWith("fedcba")), ElementsAre(0));
  EXPECT_EQ(ConstantsOnDisk(), 6);
  EXPECT_TRUE(Holds(first_));
}

TEST_F(FileCacheTest, ATrimSparesAllThatAHeldPlanPointsTo) {
  const std::string second = PlanWith("abce");
  Fetch(first_);
  Fetch(PlanWith("xyz"));
  Fetch(second);
  cache_.Hold("app", {NameOf(second)});
  cache_.Trim();
  EXPECT_TRUE(Holds(second));
  EXPECT_EQ(ConstantsOnDisk(), 5);
  fs::remove(PathOf(first_));
  EXPECT_FALSE(cache_.Has(NameOf(second)));
}

TEST_F(FileCacheTest, ATrimRemovesADeadWritersDraftButNotALiveOnes) {
  const fs::path abandoned = PathOf(first_).string() + ".1.tmp";
  ASSERT_OK(WriteFileAtomically(abandoned, "half a file"));
  EXPECT_OK(WriteFileAtomically(PathOf(first_), [&](const ByteSink& write) {
    const absl::Status written = write(first_);
    cache_.Trim();
    return written;
  }));
  EXPECT_THAT(Files(), ElementsAre(PathOf(first_)));
}

TEST_F(FileCacheTest, ALittleOfALargePlanIsCopiedSoThatTheRestCanGo) {
  const std::string second = PlanWith("aefg");
  Fetch(first_);
  EXPECT_THAT(Fetch(second), ElementsAre(0, 2, 3, 4));
  cache_.Hold("app", {NameOf(second)});
  cache_.Trim();
  EXPECT_TRUE(Holds(second));
  EXPECT_EQ(ConstantsOnDisk(), 4);
}

TEST_F(FileCacheTest, APlanWhoseDonorIsTrimmedMeanwhileIsKeptWhole) {
  const std::string second = PlanWith("abcd", "other");
  Fetch(first_);
  const PlanManifest manifest = *PlanManifest::Of(second, Digest::Of(second));
  PlanAssembly assembly = cache_.StartAssembly(manifest);
  assembly.Reuse({"", SharedBytes(second), manifest.segments}, Sharing::kCopy);
  cache_.Trim();
  EXPECT_OK(cache_.KeepPlan(assembly));
  EXPECT_TRUE(Holds(second));
}

TEST_F(FileCacheTest, OnlyWhatIsDamagedIsFetchedAgain) {
  const std::vector<std::pair<std::string, std::vector<uint32_t>>> damages = {
      {first_.substr(0, 20) + "?" + first_.substr(21), {0}},
      {first_.substr(0, first_.size() - 1) + "?", {4}},
      {first_.substr(0, first_.size() - kConstantBytes - 100), {3, 4}},
      {first_ + "?", {}}};
  for (const auto& [damaged, fetched] : damages) {
    fs::remove_all(folder_.path() / "files");
    ASSERT_OK(WriteFileAtomically(PathOf(first_), damaged));
    EXPECT_FALSE(cache_.ReadPlan(NameOf(first_)));
    EXPECT_EQ(Fetch(first_), fetched);
  }
}

TEST_F(FileCacheTest, ADamagedLayoutNeverGivesAWrongPlanAndIsRepaired) {
  const std::string second = PlanWith("dcba");
  Fetch(first_);
  Fetch(second);
  const fs::path path = PathOf(second).replace_extension(".layout");
  const std::string layout = *ReadFile(path);
  for (size_t i = 0; i < layout.size(); ++i) {
    std::string damaged = layout;
    damaged[i] ^= 1;
    ASSERT_OK(WriteFileAtomically(path, damaged, Sync::kNo));
    EXPECT_EQ(cache_.ReadPlan(NameOf(second)).has_value(), Holds(second));
    if (!Holds(second)) Fetch(second);
  }
}

TEST_F(FileCacheTest, WhatComesFromABundleOutlastsIt) {
  const fs::path path = folder_.path() / "bundle";
  ASSERT_OK(WriteFileAtomically(path, [&](const ByteSink& sink) {
    return Bundle::Write({}, {{NameOf(first_), SharedBytes(first_)}}, sink);
  }));
  bundle_ = Bundle::Open(path).value();
  const std::string second = PlanWith("abcde");
  EXPECT_THAT(Fetch(second), ElementsAre(0, 5));
  bundle_ = Bundle();
  EXPECT_TRUE(Holds(second));
}

TEST_F(FileCacheTest, WrongBytesNeverMakeAPlan) {
  PlanAssembly assembly(*PlanManifest::Of(first_, Digest::Of(first_)));
  EXPECT_EQ(assembly.Missing().ranges.size(), 1);
  EXPECT_FALSE(assembly.AddDownloaded(SharedBytes(first_.substr(0, first_.size() - 1) + "?")));
  EXPECT_ERROR(assembly.Finish(), "does not match");
}

TEST(DeviceCacheTest, ANoteComesBackUnlessAnyByteIsDamaged) {
  const ScratchFolder folder;
  ASSERT_OK_AND_ASSIGN(const auto cache, DeviceCache::Open({folder.path()}, "server"));
  ASSERT_OK(cache->ChangeNote<notes::Proof>("a", [](notes::Proof& note) { note.set_crashes(7); }));
  EXPECT_EQ(cache->ReadNote<notes::Proof>("a").crashes(), 7);
  EXPECT_EQ(
      DeviceCache::Open({folder.path()}, "other").value()->ReadNote<notes::Proof>("a").crashes(),
      0);

  const std::filesystem::path path = *std::filesystem::directory_iterator(folder.path() / "notes");
  const std::string text = *ReadFile(path);
  for (size_t i = 0; i < text.size(); ++i) {
    std::string damaged = text;
    damaged[i] ^= 1;
    ASSERT_OK(WriteFileAtomically(path, damaged));
    EXPECT_EQ(cache->ReadNote<notes::Proof>("a").crashes(), 0) << i;
  }
}

TEST(DeviceCacheTest, ABundleGivesItsFilesWholeOrNotAtAll) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "bundle";
  const std::string digest = Digest::Of("contents").Hex();
  std::string bundle;
  ASSERT_OK(Bundle::Write({}, {{digest, SharedBytes("contents")}}, AppendingTo(bundle)));
  for (size_t size = 0; size <= bundle.size(); ++size) {
    ASSERT_OK(WriteFileAtomically(path, bundle.substr(0, size)));
    const auto cache = DeviceCache::Open({.bundle = path}, "");
    EXPECT_EQ(cache.ok() && (*cache)->files().Read(digest) == "contents", size == bundle.size());
  }
}

}  // namespace
}  // namespace kiln
