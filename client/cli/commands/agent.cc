#include "client/tuner/agent.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>

#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "client/cli/report/report.h"
#include "plan_format/plan/load_errors.h"

namespace kiln {
namespace {

constexpr absl::Duration kShortWait = absl::Milliseconds(500);
// With --once: so many restarts mean that the device, not a candidate, is at fault.
constexpr int kMostRestarts = 50;

void Tell(const std::string& line) { std::cout << Printable(line) << '\n' << std::flush; }

absl::Status Work(const Flags& flags) {
  const auto watch = [&](const TuningProgress& = {}) { alarm(flags.agent.hang_seconds); };
  watch();
  KILN_ASSIGN_OR_RETURN(const auto source, OpenRemoteSource(flags));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(flags));
  TunerOptions options = TunerOptionsOf(flags);
  options.on_progress = watch;
  Agent agent(*source, *device, options, Tell);
  if (!flags.backend && flags.device.empty()) agent.AlsoRankBackends();
  for (;;) {
    watch();
    const absl::StatusOr<Agent::Outcome> outcome = agent.Step();
    alarm(0);
    if (!outcome.ok() && (flags.agent.once || !IsOutage(outcome.status()))) return outcome.status();
    if (!outcome.ok()) Tell(std::string(outcome.status().message()));
    const Agent::Outcome state = outcome.value_or(Agent::Outcome::kNothingToDo);
    if (state == Agent::Outcome::kNothingToDo && flags.agent.once) return absl::OkStatus();
    if (state == Agent::Outcome::kWorked) continue;
    const absl::Duration pause = state == Agent::Outcome::kMustWait
                                     ? kShortWait
                                     : absl::Seconds(flags.agent.poll_seconds) / 2;
    KILN_RETURN_IF_ERROR(CallOptions().Wait(pause, 2 * pause));
  }
}

}  // namespace

// A driver may crash or hang on a candidate, so the work is done in a child process, which an alarm
// ends. Both processes return from here.
absl::Status AgentCommand(const Flags& flags) {
  if (flags.remote.server.empty()) return absl::InvalidArgumentError("an agent needs --server");
  const pid_t parent = getpid();
  for (int restarts = 0; !flags.agent.once || restarts < kMostRestarts; ++restarts) {
    const pid_t child = fork();
    if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      return getppid() == parent ? Work(flags) : absl::OkStatus();
    }
    int status = 0;
    waitpid(child, &status, 0);
    // The child has said why.
    if (WIFEXITED(status)) std::exit(WEXITSTATUS(status));
    Tell(absl::StrCat(WTERMSIG(status) == SIGALRM ? "The work hung" : strsignal(WTERMSIG(status)),
                      "; starting again"));
    absl::SleepFor(kShortWait);
  }
  return absl::AbortedError("the driver keeps crashing");
}

}  // namespace kiln
