#pragma once

#include <string>
#include <vector>

#include "compiler/tuning/record_text.h"
#include "server/storage/database.h"

// What device classes have measured.
namespace kiln {

TuningRecords GetRecords(Sql& sql, const std::string& device_class);
std::vector<RecordLine> ListRecords(Sql& sql);
void PutRecord(Sql& sql, const RecordLine& line);

// Requests of the records' classes are then compiled again, unless they are pinned or their model
// is published. Those change only when a device has measured the new plan, which agents are asked
// to.
void ImportRecords(Sql& sql, const std::vector<RecordLine>& lines);

}  // namespace kiln
