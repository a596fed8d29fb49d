#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "client/cli/commands/stopwatch.h"
#include "executor/conversation.h"
#include "executor/runtime/backend.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::Status GenerateCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  KILN_ASSIGN_OR_RETURN(const LoadedJob loaded, LoadJob(job, flags));
  KILN_ASSIGN_OR_RETURN(const auto conversation, Conversation::Start(*loaded.model));
  std::vector<int64_t> tokens;
  std::vector<absl::Duration> prefills, decodes;
  for (int repeat = 0; repeat < flags.generate.repeats; ++repeat) {
    KILN_RETURN_IF_ERROR(conversation->Rewind(0));
    const Stopwatch prefilling;
    KILN_ASSIGN_OR_RETURN(int32_t token, conversation->Feed(flags.generate.tokens));
    prefills.push_back(absl::Milliseconds(prefilling.Milliseconds()));
    const Stopwatch decoding;
    for (tokens = {token}; std::ssize(tokens) < flags.generate.count; tokens.push_back(token)) {
      KILN_ASSIGN_OR_RETURN(token, conversation->Feed({&token, 1}));
    }
    decodes.push_back(absl::Milliseconds(decoding.Milliseconds()) /
                      std::max(flags.generate.count - 1, 1));
  }
  job.FinishFetching();
  const MemoryUse use = loaded.model->memory();
  const Report result = {{"gpu_bytes", Bytes{use.constant_bytes + use.intermediate_bytes +
                                             use.staging_bytes + use.cache_bytes}},
                         {"prefill_ms", absl::ToDoubleMilliseconds(Median(prefills))},
                         {"decode_ms", absl::ToDoubleMilliseconds(Median(decodes))},
                         {"tokens", tokens}};
  std::cout << Format(Describe(loaded) + Summarize(loaded.ready) + result, flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
