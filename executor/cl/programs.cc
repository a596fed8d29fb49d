#include "executor/cl/programs.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/parallel.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

// The kernels of one program.
struct Batch {
  void Add(uint32_t index, const Kernel& kernel) {
    kernels.push_back(index);
    absl::StrAppend(&source, kernel.source, "\n");
    options = kernel.options;
  }

  std::vector<uint32_t> kernels;
  std::string source;
  std::string options;
  const std::string* offered = nullptr;
};

// Each set of options gets its share of `count` batches, filled evenly by length of source.
std::vector<Batch> JoinKernels(const std::vector<Kernel>& kernels, size_t count) {
  std::map<std::string, std::vector<size_t>> by_options;
  for (size_t i = 0; i < kernels.size(); ++i) by_options[kernels[i].options].push_back(i);

  std::vector<Batch> batches;
  for (auto& [options, members] : by_options) {
    // Placing the longest first leaves the short ones to even out the batches.
    std::ranges::stable_sort(members, std::ranges::greater(),
                             [&](size_t kernel) { return kernels[kernel].source.size(); });
    const size_t share =
        std::clamp<size_t>(count * members.size() / kernels.size(), 1, members.size());
    const auto first = batches.insert(batches.end(), share, Batch());
    for (const size_t kernel : members) {
      Batch& shortest = *std::ranges::min_element(
          first, batches.end(), {}, [](const Batch& batch) { return batch.source.size(); });
      shortest.Add(kernel, kernels[kernel]);
    }
  }
  return batches;
}

// The batches that another device built, which may have had another number of threads.
std::vector<Batch> BatchesOf(std::span<const ProgramBinary> offered,
                             const std::vector<Kernel>& kernels) {
  std::vector<Batch> batches;
  for (const ProgramBinary& program : offered) {
    Batch& batch = batches.emplace_back(Batch{.offered = &program.bytes});
    for (const uint32_t kernel : program.kernels) batch.Add(kernel, kernels[kernel]);
  }
  return batches;
}

// Empty if the driver has none.
std::string BinaryOf(cl_program program) {
  std::string binary(Query<size_t>(api().clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* bytes = binary.data();
  const cl_int code =
      api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(bytes), &bytes, nullptr);
  return code == CL_SUCCESS ? binary : "";
}

class ProgramBuilder {
 public:
  ProgramBuilder(cl_context context, cl_device_id device, ProgramCache& cache)
      : context_(context), device_(device), cache_(cache) {}

  absl::StatusOr<Owned<cl_program>> Build(const Batch& batch) const {
    if (batch.offered != nullptr) {
      absl::StatusOr<Owned<cl_program>> program = FromBinary(*batch.offered, batch.options);
      if (program.ok()) return program;
    }
    if (const auto binary = cache_.Find(batch.source, batch.options)) {
      absl::StatusOr<Owned<cl_program>> program = FromBinary(*binary, batch.options);
      if (program.ok()) return program;
    }
    KILN_ASSIGN_OR_RETURN(Owned<cl_program> program, FromSource(batch));
    if (cache_.enabled()) cache_.Store(batch.source, batch.options, BinaryOf(program.get()));
    return program;
  }

 private:
  absl::StatusOr<Owned<cl_program>> FromBinary(const std::string& binary,
                                               const std::string& options) const {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    return Finish(Create("load a program", api().clCreateProgramWithBinary, context_, 1, &device_,
                         &size, &bytes, nullptr),
                  options);
  }

  absl::StatusOr<Owned<cl_program>> FromSource(const Batch& batch) const {
    const char* source = batch.source.c_str();
    return Finish(
        Create("create a program", api().clCreateProgramWithSource, context_, 1, &source, nullptr),
        batch.options);
  }

  absl::StatusOr<Owned<cl_program>> Finish(absl::StatusOr<Owned<cl_program>> created,
                                           const std::string& options) const {
    KILN_ASSIGN_OR_RETURN(Owned<cl_program> program, std::move(created));
    const cl_int code =
        api().clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
    if (code == CL_SUCCESS) return program;
    return BuildFailure(
        absl::StrCat("the plan's kernels (OpenCL error ", code, ")"),
        QueryText(api().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
  }

  cl_context context_;
  cl_device_id device_;
  ProgramCache& cache_;
};

}  // namespace

absl::StatusOr<Programs> BuildPrograms(cl_context context, cl_device_id device,
                                       const std::vector<Kernel>& kernels, size_t threads,
                                       ProgramCache& cache, const BinaryExchange& binaries) {
  const std::vector<Batch> batches = binaries.offered.empty()
                                         ? JoinKernels(kernels, threads)
                                         : BatchesOf(binaries.offered, kernels);
  const ProgramBuilder builder(context, device, cache);
  Programs programs;
  programs.built.resize(batches.size());
  KILN_RETURN_IF_ERROR(ForEachInParallel(batches.size(), threads, [&](size_t i) {
    KILN_ASSIGN_OR_RETURN(programs.built[i], builder.Build(batches[i]));
    return absl::OkStatus();
  }));
  programs.of_kernel.resize(kernels.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    const Owned<cl_program>& program = programs.built[i];
    for (const size_t kernel : batches[i].kernels) programs.of_kernel[kernel] = program.get();
    if (binaries.built != nullptr) {
      binaries.built->push_back({batches[i].kernels, BinaryOf(program.get())});
    }
  }
  return programs;
}

}  // namespace kiln::cl
