// Kernels that a driver's compiler has got wrong. Only that driver can fail these on a device.
#include <random>
#include <regex>

#include "compiler/lowering/math.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

constexpr int64_t kHeads = 8;
constexpr int64_t kDepth = 64;

// The attention weights of a speech encoder, from queries and keys that are already projected.
absl::StatusOr<Graph> AttentionWeights(int64_t length) {
  GraphBuilder b;
  const NodeId queries = b.Input("queries", DataType::kFloat32, {length, kHeads, kDepth});
  const NodeId keys = b.Input("keys", DataType::kFloat32, {kHeads, kDepth, length});
  const NodeId scores = b.MatMul(b.Transpose(queries, {1, 0, 2}), keys);
  b.Output("weights", DataType::kFloat32, Softmax(b, scores, 2));
  return std::move(b).Finish();
}

class Drivers : public OnDevice {};

TEST_P(Drivers, LongAttentionLoadsEachKeyFromItsOwnPlace) {
  constexpr int64_t kLength = 1500;
  std::vector inputs = {Tensor::Zeros(DataType::kFloat32, {kLength, kHeads, kDepth}),
                        Tensor::Zeros(DataType::kFloat32, {kHeads, kDepth, kLength})};
  std::mt19937 random(1);
  for (Tensor& input : inputs) {
    for (float& x : input.As<float>()) x = static_cast<float>(random()) * 0x1p-31F - 1;
  }
  ASSERT_OK_AND_ASSIGN(const auto got, Run(AttentionWeights(kLength), inputs));
  for (int64_t row = 0; row < kHeads * kLength; row += 499) {
    const int64_t head = row / kLength;
    const auto query = inputs[0].As<float>().subspan((row % kLength * kHeads + head) * kDepth);
    const auto keys = inputs[1].As<float>().subspan(head * kDepth * kLength);
    std::vector<double> weights(kLength);
    for (int64_t i = 0; i < kDepth * kLength; ++i)
      weights[i % kLength] += query[i / kLength] * keys[i];
    double sum = 0;
    for (double& weight : weights) sum += weight = std::exp(weight);
    for (int64_t i = 0; i < kLength; ++i) {
      ASSERT_NEAR(got[0].As<float>()[row * kLength + i] * sum / weights[i], 1, 1e-4) << row;
    }
  }
}

KILN_ON_EACH_BACKEND(Drivers);

std::string SourceFor(const GpuInfo& gpu) {
  const std::string file =
      Compilation::Create(AttentionWeights(1500).value(), gpu, {})->BuildPlan().value();
  const Plan plan = DecodePlan(file).value();
  std::string source;
  for (const Kernel& kernel : plan.kernels) source += kernel.source;
  return source;
}

// What NVIDIA's compiler gets wrong in the test above, for machines without it.
TEST(Workarounds, NvidiaSeesNoShiftOrQuotientThatIsAddedTo) {
  const std::regex hidden(R"(SHIFTED\((o >> \d|int\(uint\(.*\) / \d+u\))\))");
  for (const char* vendor : {"NVIDIA Corporation", ""}) {
    const std::string source = SourceFor({.backend = Backend::kOpenGl, .vendor = vendor});
    EXPECT_THAT(source, testing::HasSubstr("#define SHIFTED(x) opaque(x)"));
    EXPECT_THAT(std::regex_replace(source, hidden, "0"),
                Not(testing::ContainsRegex(">> [0-9]|/ [0-9]+u")));
  }
}

TEST(Workarounds, OtherDriversDoNotPayForThem) {
  EXPECT_THAT(SourceFor({.backend = Backend::kOpenGl, .vendor = "ARM"}),
              testing::HasSubstr("#define SHIFTED(x) (x)"));
  const auto barriers = [](const GpuInfo& gpu) {
    const std::string source = SourceFor(gpu);
    const std::regex barrier("barrier");
    return std::distance(std::sregex_iterator(source.begin(), source.end(), barrier), {});
  };
  // Few groups along an axis leave the last ones without work, and so the kernel in a branch.
  const GpuLimits limits = {.group_size = 1024, .shared_bytes = 49152, .groups_per_axis = 499};
  EXPECT_LT(barriers({.backend = Backend::kOpenCl,
                      .vendor = "NVIDIA",
                      .name = "NVIDIA H100",
                      .limits = limits}),
            barriers({.backend = Backend::kOpenCl, .name = "NVIDIA H100", .limits = limits}));
}

}  // namespace
}  // namespace kiln
