#include "server/catalog/ledger.h"

#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/fleet.h"

namespace kiln {
namespace {

// Of each kind, between two saves.
constexpr size_t kMostNotes = 10'000;
// Others wait while a transaction writes.
constexpr int kNotesPerTransaction = 200;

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

void Ledger::NoteReport(GpuInfo gpu, const v1::DeviceReport& report) {
  const std::string key = report.device_id() + " " + report.name();
  const std::lock_guard lock(mutex_);
  if (HasRoom(notes_.reports, key)) notes_.reports[key] = {std::move(gpu), report};
}

absl::Status Ledger::Save() {
  const std::lock_guard saving(saving_);
  std::unique_lock lock(mutex_);
  const Notes notes = std::exchange(notes_, {});
  lock.unlock();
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
  return SaveEach(database_, notes.reports, [](Sql& sql, const auto&, const auto& report) {
    RecordDriver(sql, report.first);
    RecordReport(sql, report.first, report.second);
  });
}

}  // namespace kiln
