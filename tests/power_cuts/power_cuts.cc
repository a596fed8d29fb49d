#include "tests/power_cuts/power_cuts.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>

#include "absl/time/clock.h"

namespace kiln {
namespace {

constexpr uint64_t kUsualCuts = 50;
constexpr size_t kCutsAtEachAcknowledgement = 3;

uint64_t Setting(const char* name, uint64_t usual) {
  const char* given = std::getenv(name);
  return given != nullptr ? std::stoull(given) : usual;
}

std::string DescribeCut(const DiskHistory& history, size_t count) {
  return absl::StrCat("cut after ", count - history.start, " steps, before: ",
                      count < history.steps.size() ? history.steps[count].description : "nothing");
}

}  // namespace

void PowerCutTest::SetUp() {
  machine_.SetClock(absl::Now());
  std::filesystem::create_directory(disk_);
}

void PowerCutTest::Acknowledge(std::string state) {
  acknowledged_.push_back({machine_.recorded_steps(), std::move(state)});
}

// Every step, those first that find most: where something has just been promised, and before a
// sync, where the most is at risk.
std::vector<size_t> PowerCutTest::OrderOfCuts(const DiskHistory& history,
                                              std::mt19937_64& random) const {
  std::vector<size_t> order;
  for (const Acknowledgement& each : acknowledged_)
    order.insert(order.end(), kCutsAtEachAcknowledgement, each.steps);
  for (const bool before_sync : {true, false}) {
    std::vector<size_t> group;
    for (size_t count = history.start; count <= history.steps.size(); ++count) {
      const bool syncs =
          count < history.steps.size() && history.steps[count].kind == DiskStep::Kind::kSync;
      if (syncs == before_sync) group.push_back(count);
    }
    std::ranges::shuffle(group, random);
    order.insert(order.end(), group.begin(), group.end());
  }
  return order;
}

void PowerCutTest::CutPower(absl::FunctionRef<void()> start,
                            absl::FunctionRef<void(const Cut&)> check) {
  const DiskHistory history = machine_.StopRecording();
  ASSERT_FALSE(HasFailure());
  const uint64_t cuts = Setting("KILN_POWER_CUTS", kUsualCuts);
  std::mt19937_64 random(Setting("KILN_POWER_SEED", 1));
  const std::vector<size_t> order = OrderOfCuts(history, random);
  std::set<size_t> places;
  uint64_t repeated = 0;
  for (uint64_t turn = 0; turn < cuts; ++turn) {
    const size_t count = order[turn % order.size()];
    places.insert(count);
    Cut cut = {.is_repeated = random() % 4 == 0};
    for (const Acknowledgement& each : acknowledged_) {
      cut.done += each.steps <= count ? 1 : 0;
      cut.is_between_actions |= each.steps == count;
    }
    const bool has_lost_time = random() % 4 == 0;
    machine_.SetClock(has_lost_time ? absl::UnixEpoch() : absl::Now());
    std::string trace = absl::StrCat("turn ", turn, has_lost_time ? ", in 1970, " : ", ", cut.done,
                                     " actions done, ", DescribeCut(history, count));
    WriteTree(history.AfterCut(count, random), disk_);
    if (cut.is_repeated) {
      ++repeated;
      SCOPED_TRACE(trace);
      machine_.StartRecording(disk_);
      start();
      const DiskHistory restart = machine_.StopRecording();
      const size_t again =
          std::uniform_int_distribution(restart.start, restart.steps.size())(random);
      absl::StrAppend(&trace, "; the restart was ", DescribeCut(restart, again));
      WriteTree(restart.AfterCut(again, random), disk_);
    }
    SCOPED_TRACE(trace);
    check(cut);
    if (HasFailure()) return;
  }
  std::cout << cuts << " cuts at " << places.size() << " of "
            << history.steps.size() - history.start + 1 << " places, and " << repeated
            << " more during the restart\n";
}

std::vector<std::string> PowerCutTest::StatesAllowedAfter(const Cut& cut,
                                                          const std::string& initial) const {
  std::vector states = {cut.done == 0 ? initial : acknowledged_[cut.done - 1].state};
  if (!cut.is_between_actions && cut.done < acknowledged_.size())
    states.push_back(acknowledged_[cut.done].state);
  return states;
}

void PowerCutTest::StartServerIn(const std::filesystem::path& data) {
  StopServerAndAdmin();
  config_.data = data;
  config_.listen = "127.0.0.1:0";
  StartServer();
}

void PowerCutTest::StopServerAndAdmin() {
  admin_ = {};
  StopServer();
}

std::string PowerCutTest::Releases() {
  return admin_.Ask<v1::ListModelsResponse>(v1::ListModelsRequest()).value().DebugString() +
         admin_.Ask<v1::Tokens>(v1::ListTokensRequest()).value().DebugString();
}

}  // namespace kiln
