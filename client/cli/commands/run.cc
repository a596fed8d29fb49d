#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "client/cli/commands/stopwatch.h"
#include "client/cli/io/image.h"
#include "client/cli/io/npy.h"
#include "plan_format/support/output_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Returns the paths that it wrote.
absl::StatusOr<std::vector<std::string>> WriteOutput(const Tensor& tensor, size_t index,
                                                     const Flags& flags) {
  const std::string stem = std::filesystem::path(flags.path) / absl::StrCat("output_", index);
  std::vector<std::string> files = {stem + ".npy"};
  KILN_RETURN_IF_ERROR(WriteOutputFile(files.back(), SourceOf(EncodeNpy(tensor))));
  if (flags.run.png && IsImageShape(tensor.shape)) {
    KILN_ASSIGN_OR_RETURN(const std::string picture, EncodePng(tensor));
    KILN_RETURN_IF_ERROR(WriteOutputFile(files.emplace_back(stem + ".png"), SourceOf(picture)));
  }
  return files;
}

}  // namespace

absl::Status RunCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(Job job, Job::Open(flags));
  job.AllowBuckets(flags);
  KILN_RETURN_IF_ERROR(job.RequireInputs());
  KILN_ASSIGN_OR_RETURN(const LoadedJob loaded, LoadJob(job, flags));
  const Stopwatch running;
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, loaded.model->Infer(job.inputs()));
  const double run_ms = running.Milliseconds();

  Table outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(const std::vector<std::string> files, WriteOutput(tensors[i], i, flags));
    IoDefinition output = loaded.model->outputs()[i];
    KILN_RETURN_IF_ERROR(loaded.model->GetOutputShape(static_cast<int>(i), output.shape));
    outputs.push_back(Describe(output) + Report{{"files", files}});
  }
  std::cout << Format(Describe(loaded) + Report{{"run_ms", run_ms}, {"outputs", outputs}},
                      flags.json);
  job.FinishFetching({run_ms * 1000});
  return absl::OkStatus();
}

}  // namespace kiln
