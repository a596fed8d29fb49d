#pragma once

#include "absl/status/status.h"
#include "client/cli/commands/flags.h"

// The commands of `kiln`, as docs/cli.md describes them. Each prints its result on standard output.
namespace kiln {

absl::Status InfoCommand(const Flags& flags);
absl::Status CompileCommand(const Flags& flags);
absl::Status RunCommand(const Flags& flags);
absl::Status GenerateCommand(const Flags& flags);
absl::Status BenchCommand(const Flags& flags);
absl::Status ProfileCommand(const Flags& flags);
absl::Status TuneCommand(const Flags& flags);
absl::Status AgentCommand(const Flags& flags);
absl::Status InspectCommand(const Flags& flags);
absl::Status CheckCommand(const Flags& flags);
absl::Status ExportRecordsCommand(const Flags& flags);
absl::Status ImportRecordsCommand(const Flags& flags);

}  // namespace kiln
