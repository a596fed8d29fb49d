#include "server/planning/fair_queue.h"

#include <gmock/gmock.h>

#include <future>
#include <latch>
#include <thread>
#include <vector>

#include "plan_format/protocol/overload.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

// A queue of which the caller "greedy" has a place until Finish.
class BusyQueue {
 public:
  BusyQueue(int places, int most_waiting) : queue_(places, most_waiting, {}) {
    holder_ = std::jthread([this] {
      EXPECT_OK(queue_.Run("greedy", [this] {
        started_.count_down();
        released_.wait();
        return absl::OkStatus();
      }));
    });
    started_.wait();
  }

  // Returns once so many wait.
  std::future<absl::Status> Add(const std::string& caller, int waiting) {
    auto outcome = std::async(std::launch::async, [this, caller] {
      return queue_.Run(caller, [&] {
        order_.push_back(caller);
        return absl::OkStatus();
      });
    });
    while (queue_.waiting() < waiting) std::this_thread::yield();
    return outcome;
  }

  void Finish() { released_.count_down(); }
  const std::vector<std::string>& order() const { return order_; }

 private:
  FairQueue queue_;
  std::latch started_{1};
  std::latch released_{1};
  std::vector<std::string> order_;
  std::jthread holder_;
};

TEST(FairQueueTest, OneCallerNeverHasEveryPlace) {
  BusyQueue queue(/*places=*/2, /*most_waiting=*/8);
  auto more = queue.Add("greedy", 1);
  EXPECT_OK(queue.Add("modest", 0).get());
  queue.Finish();
  EXPECT_OK(more.get());
  EXPECT_THAT(queue.order(), testing::ElementsAre("modest", "greedy"));
}

TEST(FairQueueTest, AFullQueueTurnsAwayWhoHasMostAndCallersTakeTurns) {
  BusyQueue queue(/*places=*/1, /*most_waiting=*/3);
  auto first = queue.Add("greedy", 1);
  auto second = queue.Add("greedy", 2);
  auto third = queue.Add("greedy", 3);
  auto modest = queue.Add("modest", 3);
  EXPECT_TRUE(RetryAfterOf(third.get()));
  queue.Finish();
  for (auto* outcome : {&first, &second, &modest}) EXPECT_OK(outcome->get());
  EXPECT_THAT(queue.order(), testing::ElementsAre("greedy", "modest", "greedy"));
}

}  // namespace
}  // namespace kiln
