#include <iostream>
#include <system_error>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "plan_format/support/output_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::Status CompileCommand(const Flags& flags) {
  if (std::error_code ignored; std::filesystem::equivalent(flags.path, flags.model, ignored)) {
    return absl::InvalidArgumentError("-o names the model itself, which the plan would replace");
  }
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  KILN_ASSIGN_OR_RETURN(const ReadyPlan ready,
                        GetPlanForTarget(job, flags, &Job::GetPlanWithCheck));
  KILN_RETURN_IF_ERROR(job.Select(ready).status());
  KILN_RETURN_IF_ERROR(WriteOutputFile(flags.path, std::bind_front(&PlanFile::Write, &ready.file)));
  const Report origin = {{"precision", Name(ready.plan.precision)},
                         {"storage", Name(ready.plan.storage)},
                         {"plan_source", Name(ready.origin)},
                         {"fetch_ms", ready.fetch_ms},
                         {"check_ms", ready.check_ms}};
  std::cout << Format(Describe(ready.plan.target) + origin + Summarize(ready), flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
