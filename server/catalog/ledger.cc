#include "server/catalog/ledger.h"

#include "plan_format/protocol/overload.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/support/log.h"

namespace kiln {
namespace {

// Of each kind, between two saves.
constexpr size_t kMostNotes = 10'000;
// Others wait while a transaction writes.
constexpr int kNotesPerTransaction = 200;
constexpr size_t kReportsPerTransaction = 1000;

absl::Status SaveEach(Database& database, const auto& notes, auto save) {
  for (auto note = notes.begin(); note != notes.end();) {
    KILN_RETURN_IF_ERROR(database.Transact(Access::kBookkeeping, [&](Sql& sql) {
      for (int i = 0; i < kNotesPerTransaction && note != notes.end(); ++i, ++note) {
        save(sql, note->first, note->second);
      }
    }));
  }
  return absl::OkStatus();
}

// Those of one driver go together, since they share their tallies.
absl::Status SaveReports(Database& database,
                         std::map<std::string, std::pair<uint64_t, TakenReport>> noted) {
  std::map<std::pair<DriverKey, uint64_t>, TakenReport*> order;
  for (auto& [key, entry] : noted) order[{entry.second.from, entry.first}] = &entry.second;
  std::vector<TakenReport> batch;
  size_t left = order.size();
  for (const auto& [place, taken] : order) {
    batch.push_back(std::move(*taken));
    if (--left > 0 && batch.size() < kReportsPerTransaction) continue;
    KILN_RETURN_IF_ERROR(
        database.Transact(Access::kBookkeeping, [&](Sql& sql) { RecordReports(sql, batch); }));
    batch.clear();
  }
  return absl::OkStatus();
}

bool HasRoom(const auto& notes, const std::string& key) {
  return notes.size() < kMostNotes || notes.contains(key);
}

}  // namespace

void AddToCounter(Sql& sql, const std::string& name, int64_t amount) {
  sql.Run(
      "INSERT INTO counters VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = "
      "counters.value + $2",
      name, amount);
}

void Ledger::Count(const std::string& name, int64_t amount) {
  metrics_.Add(name, static_cast<double>(amount));
  const std::lock_guard lock(mutex_);
  notes_.counters[name] += amount;
}

void Ledger::NoteOffer(const v1::Offer& offer, const PlanQuery& query, Role role) {
  const std::string driver = DeviceClass(query.gpu) + offer.driver();
  const absl::Time now = WallTime();
  const std::lock_guard lock(mutex_);
  if (HasRoom(notes_.demand, offer.request())) {
    Demand& demand = notes_.demand.try_emplace(offer.request(), Demand{now}).first->second;
    ++demand.count;
    demand.is_vouched |= role > Role::kDevice;
  }
  for (const std::string* file :
       {&offer.plan(), &offer.self_check(), &offer.kernel_check(), &offer.binaries()}) {
    if (!file->empty() && HasRoom(notes_.uses, *file)) notes_.uses[*file] = now;
  }
  if (!IsConservative(query.gpu) && HasRoom(notes_.drivers, driver)) {
    notes_.drivers.try_emplace(driver, query.gpu);
  }
}

void Ledger::NoteUse(const Digest& file) {
  const std::lock_guard lock(mutex_);
  notes_.uses[file.Hex()] = WallTime();
}

absl::Status Ledger::NoteReport(const GpuInfo& gpu, TakenReport taken) {
  const std::string key = absl::StrCat(taken.report.device_id(), " ", taken.name.ToString(), " ",
                                       taken.report.version());
  const std::string driver = taken.from.device_class + taken.from.driver;
  const std::lock_guard lock(mutex_);
  if (!HasRoom(notes_.reports, key))
    return OverloadError("the server has as many reports as it takes", absl::Seconds(1));
  if (HasRoom(notes_.drivers, driver)) notes_.drivers.try_emplace(driver, gpu);
  notes_.reports[key] = {++arrivals_, std::move(taken)};
  return absl::OkStatus();
}

void Ledger::SaveIfFew() {
  if (const std::lock_guard lock(mutex_); notes_.size() + notes_being_saved_ > kNotesPerTransaction)
    return;
  LogIfFailed("ledger", Save());
}

absl::Status Ledger::Save() {
  const std::lock_guard saving(saving_);
  std::unique_lock lock(mutex_);
  Notes notes = std::exchange(notes_, {});
  notes_being_saved_ = notes.size();
  lock.unlock();
  absl::Status status = Write(std::move(notes));
  lock.lock();
  notes_being_saved_ = 0;
  return status;
}

absl::Status Ledger::Write(Notes notes) {
  KILN_RETURN_IF_ERROR(SaveEach(database_, notes.counters, AddToCounter));
  KILN_RETURN_IF_ERROR(
      SaveEach(database_, notes.uses, [](Sql& sql, const auto& file, absl::Time time) {
        sql.Run("UPDATE files SET last_used = $2 WHERE digest = $1 AND last_used < $2", file, time);
      }));
  KILN_RETURN_IF_ERROR(
      SaveEach(database_, notes.demand, [](Sql& sql, const auto& key, const Demand& demand) {
        sql.Run("UPDATE requests SET demand = demand + $2 WHERE key = $1", key, demand.count);
        sql.Run(
            "INSERT INTO seniority SELECT device_class, options, $2, $3 FROM requests "
            "WHERE key = $1 ON CONFLICT (device_class, options) "
            "DO UPDATE SET vouched = 1 WHERE $3 > seniority.vouched",
            key, demand.first_asked, demand.is_vouched);
      }));
  KILN_RETURN_IF_ERROR(
      SaveEach(database_, notes.drivers,
               [](Sql& sql, const auto&, const GpuInfo& gpu) { RecordDriver(sql, gpu); }));
  return SaveReports(database_, std::move(notes.reports));
}

}  // namespace kiln
