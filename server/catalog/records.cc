#include "server/catalog/records.h"

#include <set>

namespace kiln {
namespace {

constexpr char kSelect[] =
    "SELECT device_class, key, config, time_us, configs_tried FROM tuning_records ";

RecordLine ReadLine(const SqlRow& row) {
  return {
      row.Text(0), row.Text(1), {row.Text(2), row.Real(3), static_cast<uint32_t>(row.Integer(4))}};
}

}  // namespace

TuningRecords GetRecords(Sql& sql, const std::string& device_class) {
  TuningRecords records;
  for (const SqlRow& row :
       sql.Run(kSelect + std::string("WHERE device_class = $1"), device_class)) {
    records[row.Text(1)] = ReadLine(row).record;
  }
  return records;
}

std::vector<RecordLine> ListRecords(Sql& sql) {
  std::vector<RecordLine> lines;
  for (const SqlRow& row : sql.Run(kSelect)) lines.push_back(ReadLine(row));
  return lines;
}

void PutRecord(Sql& sql, const RecordLine& line) {
  sql.Run(
      "INSERT INTO tuning_records VALUES ($1, $2, $3, $4, $5) ON CONFLICT (device_class, key) "
      "DO UPDATE SET config = $3, time_us = $4, configs_tried = $5",
      line.device_class, line.key, SqlBlob{line.record.config}, line.record.time_us,
      line.record.configs_tried);
}

void ImportRecords(Sql& sql, const std::vector<RecordLine>& lines) {
  std::set<std::string> classes;
  for (const RecordLine& line : lines) {
    PutRecord(sql, line);
    classes.insert(line.device_class);
  }
  for (const std::string& device_class : classes) {
    sql.Run(
        "DELETE FROM requests WHERE device_class = $1 AND pinned = 0 "
        "AND model NOT IN (SELECT model FROM members)",
        device_class);
    sql.Run("UPDATE requests SET tuned_by = '' WHERE device_class = $1", device_class);
  }
}

}  // namespace kiln
