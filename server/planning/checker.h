#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "server/catalog/checks.h"
#include "server/storage/file_store.h"
#include "server/workers/pool.h"

namespace kiln {

// Computes checks in the background, with workers of its own so that no compile waits for one.
// A check that turns out to be slow goes on only if that leaves a worker for quick ones and its
// model has no other slow one; otherwise it starts again later. Thread-safe.
class Checker {
 public:
  Checker(Database& database, FileStore& files, WorkerLimits limits);
  ~Checker() { stop_.request_stop(); }

  // Returns at once. A request may be dropped, so whoever waits for a check asks for it again.
  void Request(CheckSource source);

 private:
  struct Task {
    CheckSource source;
    bool is_running = false;
    bool is_slow = false;
  };

  void Serve();
  // Both need the lock.
  std::list<Task>::iterator ChooseTask();
  bool HasRoomForSlow(const Digest& model) const;
  // Cancelled if the task has to wait for its turn as a slow one.
  absl::Status Compute(Task& task);
  absl::Status Save(const CheckSource& source, const absl::StatusOr<std::string>& check);

  Database& database_;
  FileStore& files_;
  std::stop_source stop_;
  WorkerPool workers_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The oldest first.
  std::list<Task> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace kiln
