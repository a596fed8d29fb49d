// Runs allocate nothing, and neither they nor loads leak. KILN_RUNS and KILN_LOADS lengthen the
// test.
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <new>

#include "executor/cl/api.h"
#include "tests/library/fixture.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// Counts on every thread. The drivers run kernels without it.
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace kiln {
namespace {

int CountFromEnvironment(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoi(text);
}

int64_t BytesInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class MemoryTest : public AppTest, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override {
    Start(GetParam());
    // The input is converted on the host, and the output is the app's texture.
    ASSERT_OK_AND_ASSIGN(
        plan_,
        CompilePlan(MaskNetwork(), {.storage = StorageType::kTexture,
                                    .usage = Usage::kFastSingleAnswer,
                                    .input_formats = {{"0", {.type = DataType::kFloat64}}},
                                    .output_formats = {{"0", {Textures(), {}, Layout::kHwdc4}}}}));
    plan_.flush = {1, true};
    mask_ = app_->MakeTexture(Noise({9, 7, 4}, 1), 7);
  }

  std::unique_ptr<Model> LoadAndBind() {
    std::unique_ptr<Model> model = device_->Load(plan_).value();
    EXPECT_OK(model->BindInput(0, CpuMemory{picture_.bytes.data(), picture_.bytes.size()}));
    EXPECT_OK(model->BindOutput(0, mask_));
    return model;
  }

  // In each of the ways to run.
  static bool RunMany(Model& model, int runs) {
    bool ok = true;
    for (int run = 0; run < runs && ok; ++run) {
      model.LimitWorkInFlight(run % 2);
      if (run % 3 == 0) ok = model.Run().ok();
      if (run % 3 == 1) ok = model.RunWithin(absl::Minutes(1)).ok();
      if (run % 3 == 2) ok = model.Start().ok() && model.Wait(absl::Minutes(1)).value_or(false);
    }
    return ok;
  }

  // A leak of one small block each time would be many times the slack of the drivers' pools.
  static void ExpectFlat(const char* what, int count, int64_t before, int64_t slack) {
    const int64_t growth = BytesInUse() - before;
    std::cout << count << " " << what << ": the heap grew by " << growth << " bytes\n";
    EXPECT_LT(growth, slack);
  }

  // OpenCL compilers keep a few hundred bytes of every program that they have built. This is how
  // many, for the plan's programs built `times` over without the executor.
  int64_t BytesThatBuildsLeave(int times) {
    if (GetParam() != Backend::kOpenCl) return 0;
    std::vector<ProgramBinary> programs;
    EXPECT_OK(device_->LoadWith(plan_, {.built = &programs}));
    const int64_t before = BytesInUse();
    for (int i = 0; i < times; ++i) {
      for (const ProgramBinary& program : programs) {
        std::vector<const char*> sources;
        for (const uint32_t kernel : program.kernels)
          sources.push_back(plan_.kernels[kernel].source.c_str());
        const auto built = cl::Create("create", cl::api().clCreateProgramWithSource,
                                      static_cast<cl_context>(device_->cl_handles().context),
                                      sources.size(), sources.data(), nullptr);
        const std::string& options = plan_.kernels[program.kernels[0]].options;
        EXPECT_EQ(
            cl::api().clBuildProgram(built->get(), 0, nullptr, options.c_str(), nullptr, nullptr),
            CL_SUCCESS);
      }
    }
    std::cout << times << " bare builds: the heap grew by " << BytesInUse() - before << " bytes\n";
    return BytesInUse() - before;
  }

  Plan plan_;
  Tensor picture_ = Tensor::Zeros(DataType::kFloat64, {1, 9, 7, 3});
  TensorObject mask_;
};

INSTANTIATE_TEST_SUITE_P(, MemoryTest, testing::ValuesIn(kBackends),
                         [](const auto& test) { return Name(test.param); });

TEST_P(MemoryTest, RunsAllocateNothing) {
  const std::unique_ptr<Model> model = LoadAndBind();
  ASSERT_TRUE(RunMany(*model, 100));
  const int runs = CountFromEnvironment("KILN_RUNS", 5000);
  const int64_t bytes_before = BytesInUse();
  const int64_t allocations_before = allocations;
  const bool ok = RunMany(*model, runs);
  const int64_t made = allocations - allocations_before;
  ASSERT_TRUE(ok);
  EXPECT_EQ(made, 0);
  ExpectFlat("runs", runs, bytes_before, 64 << 10);
}

TEST_P(MemoryTest, LoadingAndFreeingLeavesNothing) {
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) ASSERT_OK(LoadAndBind()->Run());
  };
  cycle(10);
  const int loads = CountFromEnvironment("KILN_LOADS", 50);
  const int64_t drivers = BytesThatBuildsLeave(loads);
  const int64_t before = BytesInUse();
  cycle(loads);
  ExpectFlat("loads", loads, before, drivers + (64 << 10));
}

}  // namespace
}  // namespace kiln
