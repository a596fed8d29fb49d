// Every object type, layout and dtype, as input and as output, against the interpreter.
#include <array>
#include <deque>
#include <limits>

#include "absl/strings/str_replace.h"
#include "compiler/graph/interpreter.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/library/fixture.h"

namespace kiln {
namespace {

using enum Layout;

// The layouts as docs/library.md defines them, written out apart from the code under test.
Tensor Arrange(const Tensor& dense, Layout layout, float padding, int& width) {
  if (layout == kBhwc) return dense;
  Shape shape = dense.shape;
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  const int64_t batch = shape[0], rows = shape[1], columns = shape[2], channels = shape[3];
  const int64_t slices = (channels + 3) / 4;
  width = static_cast<int>(layout == kHwdc4 ? columns * slices : columns);
  Tensor arranged = Tensor::Zeros(DataType::kFloat32, {batch * rows * columns * slices * 4});
  std::ranges::fill(arranged.As<float>(), padding);
  for (int64_t i = 0; i < ElementCount(shape); ++i) {
    const int64_t c = i % channels, x = i / channels % columns, y = i / channels / columns % rows;
    const int64_t b = i / channels / columns / rows, d = c / 4;
    int64_t texel = ((b * rows + y) * columns + x) * slices + d;
    if (layout == kDhwc4) texel = ((b * slices + d) * rows + y) * columns + x;
    if (layout == kHdwc4) texel = ((b * rows + y) * slices + d) * columns + x;
    arranged.As<float>()[texel * 4 + c % 4] = dense.As<float>()[i];
  }
  return arranged;
}

// Its outputs are written by each family of kernels, in vectors and lane by lane.
Graph AwkwardNetwork() {
  GraphBuilder b;
  const NodeId x = b.Input("ragged", DataType::kFloat32, {2, 3, 5, 7});
  const NodeId grey = b.Input("grey", DataType::kFloat32, {1, 3, 5, 1});
  const NodeId whole = b.Input("whole", DataType::kFloat32, {3, 8});
  const NodeId y = b.Conv(Add(b, x, grey), Mul(b, b.Constant(Noise({2, 2, 7, 9}, 1)), 0.1), {});
  for (const NodeId output :
       {y, b.Concat({SliceAxis(b, y, 3, 0, 3), Relu(b, y)}, 3), Mean(b, x, {0, 3}),
        Softmax(b, whole, 1), b.Scan(ScalarOp::kAdd, b.Transpose(whole, {1, 0}), 1),
        b.Reshape(Mean(b, grey, {1, 2}), {})}) {
    b.Output("y", DataType::kFloat32, output);
  }
  return std::move(b).Finish().value();
}

class FormatTest : public AppTest {
 protected:
  struct Placed {
    TensorObject object;
    Tensor* contents;
    int width;
  };

  Placed Place(const Tensor& dense, const IoFormat& format, float padding) {
    int width = 0;
    Tensor& contents = tensors_.emplace_back(
        Convert(Arrange(dense, format.layout, padding, width), *format.type).value());
    if (format.object == ObjectType::kCpuMemory)
      return {CpuMemory{contents.bytes.data(), contents.bytes.size()}, &contents, width};
    return {format.object == Buffers() ? app_->MakeBuffer(contents)
                                       : app_->MakeTexture(contents, width),
            &contents, width};
  }

  // Outputs start as `junk`, padding included, and so does the padding of the inputs.
  void Check(Model& model, const std::vector<Tensor>& inputs, const IoFormat& in,
             const std::vector<Tensor>& expected, const IoFormat& out, double tolerance,
             float junk = std::numeric_limits<float>::quiet_NaN()) {
    ASSERT_OK(model.Poison());
    for (int i = 0; i < inputs.size(); ++i)
      ASSERT_OK(model.BindInput(i, Place(inputs[i], in, junk).object));
    std::vector<Placed> outputs;
    for (int i = 0; i < expected.size(); ++i) {
      Tensor unwritten = expected[i];
      std::ranges::fill(unwritten.As<float>(), junk);
      ASSERT_OK(model.BindOutput(i, outputs.emplace_back(Place(unwritten, out, junk)).object));
    }
    // Work that the app enqueues follows a run without anyone waiting.
    ASSERT_OK(out.object == ObjectType::kCpuMemory ? model.Run() : model.Start());
    for (int i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(absl::StrCat("output ", i));
      auto [object, contents, width] = outputs[i];
      if (out.object != ObjectType::kCpuMemory) app_->Read(object, width, *contents);
      ExpectClose(*contents, Arrange(expected[i], out.layout, 0, width), tolerance);
    }
    ASSERT_TRUE(model.Wait(absl::InfiniteDuration()).value());
  }

  void CheckEverywhere(const Graph& graph, const IoFormat& format, InferenceOptions options = {}) {
    std::vector<Tensor> inputs;
    for (const Port& port : graph.inputs()) {
      options.input_formats[absl::StrCat(inputs.size())] = format;
      inputs.push_back(Noise(graph[port.node].shape, inputs.size()));
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      options.output_formats[absl::StrCat(i)] = format;
    Check(*Load(graph, options), inputs, format, Interpreter(graph).Run(inputs).value(), format,
          format.type == DataType::kFloat16 ? 2e-3 : 1e-5);
  }

 private:
  std::deque<Tensor> tensors_;
};

using Combination = std::pair<Backend, IoFormat>;

std::vector<Combination> AllCombinations() {
  using enum ObjectType;
  std::vector<Combination> all;
  for (const Backend backend : kBackends) {
    for (const ObjectType object :
         {kCpuMemory, kClBuffer, kClImage, kGlBuffer, kGlTexture, kVulkanBuffer, kVulkanTexture}) {
      for (const Layout layout : {kBhwc, kDhwc4, kHwdc4, kHdwc4}) {
        for (const DataType type : {DataType::kFloat32, DataType::kFloat16}) {
          const IoFormat format = {object, type, layout};
          if (BackendOf(object).value_or(backend) == backend && Validate(format).ok())
            all.emplace_back(backend, format);
        }
      }
    }
  }
  return all;
}

class EveryFormatTest : public FormatTest, public testing::WithParamInterface<Combination> {};

TEST_P(EveryFormatTest, GoesInAndComesOut) {
  Start(GetParam().first);
  CheckEverywhere(AwkwardNetwork(), GetParam().second);
}

INSTANTIATE_TEST_SUITE_P(, EveryFormatTest, testing::ValuesIn(AllCombinations()),
                         [](const auto& test) {
                           return absl::StrReplaceAll(
                               Name(test.param.first) + "_" + ToString(test.param.second),
                               {{",", "_"}, {"-", "_"}});
                         });

class BackendFormatTest : public FormatTest, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override { Start(GetParam()); }

  // Whole numbers from 0 to 255.
  static Tensor Bytes(const Shape& shape) {
    Tensor bytes = Noise(shape, 5);
    for (float& value : bytes.As<float>()) value = std::floor((value + 1) * 127.5F);
    return bytes;
  }
};

INSTANTIATE_TEST_SUITE_P(, BackendFormatTest, testing::ValuesIn(kBackends),
                         [](const auto& test) { return Name(test.param); });

TEST_P(BackendFormatTest, ACameraTextureBecomesAMaskTextureWithNoExtraLaunch) {
  const IoFormat camera = {Textures(), DataType::kUint8, kHwdc4,
                           false,      {1 / 127.5F},     {-1, -0.5F, 0}};
  const IoFormat mask = {Textures(), DataType::kUint8, kHwdc4, false, {255}};
  const Graph graph = MaskNetwork();
  const Tensor frame = Bytes({1, 9, 7, 3});
  Tensor scaled = frame;
  for (size_t i = 0; i < scaled.As<float>().size(); ++i)
    scaled.As<float>()[i] = frame.As<float>()[i] / 127.5F + camera.offset[i % 3];
  std::vector<Tensor> expected = Interpreter(graph).Run({{scaled}}).value();
  for (float& value : expected[0].As<float>()) value *= 255;

  const InferenceOptions options = {.input_formats = {{"picture", camera}},
                                    .output_formats = {{"mask", mask}}};
  const size_t plain_launches = CompilePlan(graph, {}).value().operations.size();
  EXPECT_LE(CompilePlan(graph, options).value().operations.size(), plain_launches);
  const std::unique_ptr<Model> model = Load(graph, options);
  EXPECT_EQ(model->memory().staging_bytes, 0);
  EXPECT_EQ(model->memory().external_bytes, 2 * 9 * 7 * 4);
  Check(*model, {frame}, camera, expected, mask, 0.51, /*junk=*/77);
}

TEST_P(BackendFormatTest, AChannelsFirstQuantisedModelTakesBytesWithTheirChannelsLast) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kUint8, {1, 3, 5, 3});
  b.Output("y", DataType::kUint8, Sub(b, 255, Reverse(b, x, {1})));
  const Graph graph = std::move(b).Finish().value();
  const Tensor picture = Bytes({1, 5, 3, 3});
  Tensor expected = picture;
  for (int i = 0; i < 45; ++i)
    expected.As<float>()[i] = 255 - picture.As<float>()[i / 3 * 3 + 2 - i % 3];
  for (const auto& [object, layout] : {std::pair(Buffers(), kBhwc),
                                       {Buffers(), kDhwc4},
                                       {Textures(), kHwdc4},
                                       {ObjectType::kCpuMemory, kBhwc}}) {
    const IoFormat format = {object, DataType::kUint8, layout, /*channels_first=*/true};
    SCOPED_TRACE(ToString(format));
    Check(*Load(graph, {.input_formats = {{"x", format}}, .output_formats = {{"y", format}}}),
          {picture}, format, {expected}, format, 0, /*junk=*/77);
  }
}

TEST_P(BackendFormatTest, MoreObjectsThanAKernelCanBindStillWork) {
  GraphBuilder b;
  NodeId sum = b.Scalar(0);
  for (int i = 0; i < 6; ++i) {
    sum = Add(b, sum, b.Input("x", DataType::kFloat32, {2, 5}));
    b.Output("y", DataType::kFloat32, sum);
  }
  const Graph graph = std::move(b).Finish().value();
  target_.limits = {.loop_iterations = target_.limits.loop_iterations};
  CheckEverywhere(graph, {Buffers(), DataType::kFloat32});
  CheckEverywhere(graph, {Textures(), DataType::kFloat32, kHwdc4},
                  {.storage = StorageType::kTexture});
}

TEST_P(BackendFormatTest, RefusesFormatsThatTheTensorOrDeviceCannotTake) {
  const auto compile = [&](const std::string& tensor, const IoFormat& format) {
    return CompilePlan(MaskNetwork(), {.input_formats = {{tensor, format}}});
  };
  const ObjectType foreign =
      GetParam() == Backend::kOpenCl ? ObjectType::kGlBuffer : ObjectType::kClBuffer;
  EXPECT_ERROR(compile("photo", {}), "input 'photo', but the model has only 'picture'");
  EXPECT_ERROR(compile("0", {foreign}), "needs another back end");
  EXPECT_ERROR(compile("0", {Textures()}), "a texture has four channels");
  EXPECT_ERROR(compile("0", {Textures(), DataType::kInt32, kHwdc4}), "cannot hold int32");
  EXPECT_ERROR(compile("0", {.scale = {1, 2}}), "has 2 numbers, but the tensor has 3 channels");
}

TEST_P(BackendFormatTest, RefusesObjectsThatDoNotMatch) {
  const std::unique_ptr<Model> model = Load(
      MaskNetwork(),
      {.input_formats = {{"0", {Textures(), {}, kHwdc4}}}, .output_formats = {{"0", {Buffers()}}}});
  const Tensor frame = Noise({9, 7, 4}, 1);
  const std::array<TensorObject, 3> nulls = {ClImage{}, GlTexture{}, VulkanTexture{}};
  EXPECT_ERROR(model->BindInput(0, app_->MakeBuffer(frame)),
               "the plan was compiled for the object type");
  EXPECT_ERROR(model->SetInput(0, frame), "not cpu");
  EXPECT_ERROR(model->BindInput(0, nulls.at(static_cast<size_t>(GetParam()))),
               "the object is null");
  EXPECT_ERROR(model->BindInput(0, app_->MakeTexture(frame, 9)),
               "the texture is 9 by 7, but must be 7 by 9");
  EXPECT_ERROR(
      model->BindInput(0, app_->MakeTexture(Convert(frame, DataType::kFloat16).value(), 7)),
      "not RGBA of float32");
  EXPECT_ERROR(model->BindOutput(0, app_->MakeBuffer(Noise({62}, 1))),
               "has 248 bytes, but needs 252");
  ASSERT_OK(model->BindInput(0, app_->MakeTexture(frame, 7)));
  EXPECT_ERROR(model->Run(), "output 0 (\"mask\"): nothing is bound to it");
  ASSERT_OK(model->BindOutput(0, app_->MakeBuffer(frame)));
  EXPECT_OK(model->Run());
}

TEST_P(BackendFormatTest, RefusesToWriteTheObjectThatItReads) {
  const std::unique_ptr<Model> model =
      Load(MaskNetwork(),
           {.input_formats = {{"0", {Buffers()}}}, .output_formats = {{"0", {Buffers()}}}});
  const TensorObject both = app_->MakeBuffer(Noise({9, 7, 3}, 1));
  ASSERT_OK(model->BindInput(0, both));
  ASSERT_OK(model->BindOutput(0, both));
  EXPECT_ERROR(model->Run(), "also bound to input 0");
}

TEST_F(FormatTest, RefusesAnOpenClObjectOfAnotherContextOrKind) {
  Start(Backend::kOpenCl);
  const std::unique_ptr<Model> model = Load(MaskNetwork(), {.input_formats = {{"0", {Buffers()}}}});
  const Tensor frame = Noise({9, 7, 4}, 1);
  ASSERT_OK_AND_ASSIGN(const auto stranger, App::Start(Backend::kOpenCl));
  EXPECT_ERROR(model->BindInput(0, stranger->MakeBuffer(frame)), "another OpenCL context");
  EXPECT_ERROR(model->BindInput(0, ClBuffer{std::get<ClImage>(app_->MakeTexture(frame, 7)).memory}),
               "no buffer");
}

}  // namespace
}  // namespace kiln
