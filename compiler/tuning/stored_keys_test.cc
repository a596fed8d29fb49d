// Catalogs, caches and files of records hold these keys. If one changes, what is stored under it is
// lost to every fleet.
#include <functional>

#include "compiler/compiler.h"
#include "compiler/graph/builder.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

GpuInfo Llvmpipe() {
  return {.backend = Backend::kOpenGl,
          .vendor = "Mesa/X.org",
          .name = "llvmpipe (LLVM 15.0.6, 256 bits)",
          .driver = {"OpenGL ES 3.2 Mesa 22.3.6"},
          .is_cpu = true,
          .limits = {.group_size = 1024,
                     .shared_bytes = 32768,
                     .bindings = 16,
                     .loop_iterations = 65535,
                     .read_images = 32,
                     .written_images = 32,
                     .texture_side = 16384},
          .has_half_arithmetic = true};
}

TEST(StoredKeysTest, AClassAndItsRequestsKeepTheirs) {
  const std::string device_class =
      "b88cd72d4c6d29f569d831418427a1320dfd97c266af23c152fdf1b92ad5e9e9";
  EXPECT_EQ(DeviceClass(Llvmpipe()), device_class);
  EXPECT_EQ(RequestKey({.gpu = Llvmpipe()}),
            Digest::OfFields({Digest().Hex(), device_class, CanonicalForm(PlanOptions()), "1"}));
}

std::string NearKeyOf(const Shape& input,
                      const std::function<NodeId(GraphBuilder&, NodeId)>& layer) {
  GraphBuilder b;
  b.Output("y", DataType::kFloat32, layer(b, b.Input("x", DataType::kFloat32, input)));
  const auto compilation = Compilation::Create(std::move(b).Finish().value(), Llvmpipe(),
                                               {.storage = StorageType::kBuffer});
  return compilation.value().KernelTasks().at(0).near_key;
}

NodeId Weights(GraphBuilder& b, const Shape& shape) {
  std::vector<float> values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1 / static_cast<float>(i + 3);
  return b.Floats(values, shape);
}

TEST(StoredKeysTest, EveryKindOfAnchorKeepsItsNearKey) {
  EXPECT_EQ(NearKeyOf({1, 8, 8, 8},
                      [](GraphBuilder& b, NodeId x) {
                        return b.Conv(x, Weights(b, {3, 3, 8, 8}), {});
                      }),
            "near-151562ed904b425a22811b26990a06e0");
  EXPECT_EQ(NearKeyOf({16, 32},
                      [](GraphBuilder& b, NodeId x) {
                        return b.MatMul(x, Weights(b, {32, 8}));
                      }),
            "near-7499917a5b9100e9eabe6e3ead3e8756");
  EXPECT_EQ(NearKeyOf({16, 32},
                      [](GraphBuilder& b, NodeId x) { return b.Reduce(ScalarOp::kAdd, x, {1}); }),
            "near-61928171737d64757230ffdc366355a5");
  EXPECT_EQ(NearKeyOf({1, 8, 8, 8},
                      [](GraphBuilder& b, NodeId x) {
                        return b.Pool(ScalarOp::kMax, x, {.size = {3, 3}});
                      }),
            "near-d24c831483661fee1a6fa48ec9db08e5");
  EXPECT_EQ(
      NearKeyOf({16, 32}, [](GraphBuilder& b, NodeId x) { return b.Scan(ScalarOp::kAdd, x, 1); }),
      "near-bb21f10d1e6098e0f117f41a03122c69");
}

}  // namespace
}  // namespace kiln
