// Camera frames through the C API, against conversions that are written out here.
#include <array>
#include <cmath>
#include <random>

#include "compiler/compiler.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "executor/runtime/frame_feeder.h"
#include "kiln/executor.hpp"
#include "tests/library/fixture.h"

namespace kiln {
namespace {

using Color = std::array<double, 3>;

// Noise in all three planes, at full size: YUV for each pixel.
struct Scene {
  Scene(int columns, int rows) : width(columns), height(rows), pixels(size_t{1} * columns * rows) {
    std::mt19937 random(columns);
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        for (double& value : at(x, y)) value = static_cast<double>(96 + random() % 64);
        for (const int plane : {1, 2}) at(x, y)[plane] = at(x & ~1, y & ~1)[plane];
      }
    }
  }

  Color& at(int x, int y) { return pixels[y * width + x]; }

  // Puts the samples where the frame says that they are.
  void Fill(const kiln_frame& frame, std::vector<uint8_t>& bytes) {
    for (int i = 0; i < 3; ++i) {
      const kiln_plane& plane = frame.planes[i];
      const size_t step = i == 0 ? 1 : 2;
      for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) {
          bytes.at(plane.offset + y / step * plane.row_bytes + x / step * plane.sample_bytes) =
              static_cast<uint8_t>(at(x, y)[i]);
        }
      }
    }
  }

  // With JFIF's factors, or the usual ones of BT.709 video.
  Color Rgb(int x, int y, int32_t colors = KILN_BT601_FULL) {
    const auto [luma, u, v] = at(std::clamp(x, 0, width - 1), std::clamp(y, 0, height - 1));
    if (colors == KILN_BT601_FULL) {
      return {luma + 1.402 * (v - 128), luma - 0.344136 * (u - 128) - 0.714136 * (v - 128),
              luma + 1.772 * (u - 128)};
    }
    const double grey = 1.164384 * (luma - 16);
    return {grey + 1.792741 * (v - 128), grey - 0.213249 * (u - 128) - 0.532909 * (v - 128),
            grey + 2.112402 * (u - 128)};
  }

  // At a point that is counted from the corner.
  Color Sample(double x, double y) {
    Color sum = {};
    if (x < 0 || y < 0 || x > width || y > height) return sum;
    for (const int dx : {0, 1}) {
      for (const int dy : {0, 1}) {
        const int column = static_cast<int>(std::floor(x - 0.5)) + dx;
        const int row = static_cast<int>(std::floor(y - 0.5)) + dy;
        const double weight = (1 - std::abs(x - 0.5 - column)) * (1 - std::abs(y - 0.5 - row));
        for (int c = 0; c < 3; ++c) sum[c] += weight * Rgb(column, row)[c];
      }
    }
    return sum;
  }

  int width, height;
  std::vector<Color> pixels;
};

constexpr int kSide = 6;

// It gives its picture back negated, with the channels last.
Graph Negation(bool has_channels_first = false, int64_t channels = 3) {
  GraphBuilder b;
  const NodeId x =
      has_channels_first
          ? MoveAxis(b, b.Input("x", DataType::kFloat32, {1, channels, kSide, kSide}), 1, -1)
          : b.Input("x", DataType::kFloat32, {1, kSide, kSide, channels});
  b.Output("y", DataType::kFloat32, Neg(b, x));
  return std::move(b).Finish().value();
}

class FramesTest : public testing::TestWithParam<Backend> {
 protected:
  void Load(const Graph& graph, const std::string& format, Precision precision = Precision::kF32) {
    size_t size = 0;
    const auto* info = static_cast<const char*>(kiln_device_gpu_info(device_.get(), &size));
    InferenceOptions options = {.precision = precision};
    ASSERT_OK_AND_ASSIGN(options.input_formats["x"], ParseIoFormat(format));
    ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                         Compilation::Create(graph, DecodeGpuInfo({info, size}).value(), options));
    ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan({}));
    model_.emplace(sdk::Plan(file.data(), file.size()), &device_);
    picture_.resize(model_->outputs()[0].bytes / sizeof(float));
    model_->BindOutput(0, sdk::CpuMemory(picture_));
  }

  kiln_frame FrameOf(Scene& scene, int32_t order = KILN_NV12) {
    const kiln_frame frame =
        sdk::PackedFrame(order, scene.width, scene.height, {bytes_.data(), bytes_.size()});
    scene.Fill(frame, bytes_);
    return frame;
  }

  void Expect(const kiln_frame& frame, const std::function<Color(int x, int y)>& expected,
              double tolerance = 0.01) {
    to_frame_ = model_->SetFrame(0, frame);
    model_->Run();
    const size_t channels = picture_.size() / kSide / kSide;
    for (size_t i = 0; i < picture_.size(); ++i) {
      const int pixel = static_cast<int>(i / channels), x = pixel % kSide, y = pixel / kSide;
      ASSERT_NEAR(-picture_[i], expected(x, y)[i % channels], tolerance) << x << ", " << y;
    }
  }

  sdk::Device device_{{.backend = KILN_BACKEND_CL + static_cast<int32_t>(GetParam())}};
  std::optional<sdk::Model> model_;
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(1 << 20);
  std::vector<float> picture_;
  std::array<float, 6> to_frame_{};
};

TEST_P(FramesTest, EveryOrderStrideAndTurnGivesThePixels) {
  ASSERT_NO_FATAL_FAILURE(Load(Negation(), "yuv=16x12"));
  ASSERT_EQ(model_->inputs().size(), 1);
  EXPECT_EQ(model_->inputs()[0].frame_height, 12);
  Scene square(kSide, kSide);
  constexpr int kLast = kSide - 1;
  const auto same = [&](int x, int y) { return square.Rgb(x, y); };
  for (const int32_t order : {KILN_NV12, KILN_NV21, KILN_I420})
    Expect(FrameOf(square, order), same);
  EXPECT_EQ(bytes_[36], square.at(0, 0)[1]);
  EXPECT_EQ(bytes_[45], square.at(0, 0)[2]);
  kiln_frame frame = FrameOf(square, KILN_NV21);
  EXPECT_EQ(bytes_[36], square.at(0, 0)[2]);

  frame.rotation = 90;
  Expect(frame, [&](int x, int y) { return square.Rgb(y, kLast - x); });
  frame.mirror = 1;
  Expect(frame, [&](int x, int y) { return square.Rgb(y, x); });
  frame.rotation = -180;
  frame.colors = KILN_BT709_LIMITED;
  Expect(frame, [&](int x, int y) { return square.Rgb(x, kLast - y, frame.colors); });

  // Padded rows, with the chroma's samples side by side and then far apart.
  for (const size_t second : {1001, 2000}) {
    frame = FrameOf(square);
    const kiln_bytes memory = frame.planes[0].memory;
    frame.planes[0] = {memory, 3, 64, 1};
    frame.planes[1] = {memory, 1000, 64, 2};
    frame.planes[2] = {memory, second, 64, 2};
    square.Fill(frame, bytes_);
    Expect(frame, same);
  }
}

TEST_P(FramesTest, ACropIsSampledBilinearlyAndMapsBack) {
  for (const Precision precision : {Precision::kF32, Precision::kF16}) {
    ASSERT_NO_FATAL_FAILURE(Load(Negation(true), "yuv=2501x9,channels-first,offset=-1", precision));
    const auto less_one = [](Color color) {
      return Color{color[0] - 1, color[1] - 1, color[2] - 1};
    };
    Scene wide(2501, 9);
    kiln_frame frame = FrameOf(wide);
    // It reaches past the right edge, where halves would be two pixels apart.
    std::ranges::copy(std::array{2490.25F, 1.0F, 15.0F, 7.5F}, frame.crop);
    Expect(
        frame,
        [&](int x, int y) {
          return less_one(wide.Sample(2490.25 + 2.5 * (x + 0.5), 1 + 1.25 * (y + 0.5)));
        },
        0.25);
    EXPECT_THAT(to_frame_,
                testing::Pointwise(testing::FloatNear(1e-3), {15.0, 0.0, 2490.25, 0.0, 7.5, 1.0}));

    std::ranges::copy(std::array{4.0F, 2.0F, 6.0F, 3.0F}, frame.crop);
    frame.tilt = 30;
    Expect(
        frame,
        [&](int x, int y) {
          const double across = x - 2.5, down = (y - 2.5) / 2, cosine = std::sqrt(3) / 2;
          return less_one(
              wide.Sample(7 + across * cosine - down / 2, 3.5 + across / 2 + down * cosine));
        },
        0.25);
  }
}

TEST_P(FramesTest, ALetterboxKeepsTheProportions) {
  ASSERT_NO_FATAL_FAILURE(Load(Negation(false, 1), "yuv=16x12"));
  Scene strip(kSide, 3);
  kiln_frame frame = FrameOf(strip, KILN_I420);
  frame.letterbox = 1;
  Expect(frame, [&](int x, int y) { return y < 1 || y > 3 ? Color() : strip.at(x, y - 1); });
  frame.rotation = 270;
  Expect(frame,
         [&](int x, int y) { return x < 1 || x > 3 ? Color() : strip.at(kSide - 1 - y, x - 1); });
}

TEST_P(FramesTest, AnInt8ModelGetsTheWholeRange) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kInt8, {1, kSide, kSide, 1});
  b.Output("y", DataType::kFloat32, Sub(b, -128, Cast(b, x, ValueType::kFloat)));
  ASSERT_NO_FATAL_FAILURE(Load(std::move(b).Finish().value(), "yuv=6x6"));
  Scene square(kSide, kSide);
  Expect(FrameOf(square), [&](int column, int row) { return square.at(column, row); });
}

TEST_P(FramesTest, ABadFrameIsRefusedAndTheLastStays) {
  ASSERT_NO_FATAL_FAILURE(Load(Negation(), "yuv=6x6"));
  Scene square(kSide, kSide);
  const kiln_frame good = FrameOf(square);
  Expect(good, [&](int x, int y) { return square.Rgb(x, y); });
  const std::vector<float> before = picture_;
  const auto refuses = [&](const char* cause, const auto& change) {
    kiln_frame frame = good;
    change(frame);
    EXPECT_THAT([&] { model_->SetFrame(0, frame); },
                testing::ThrowsMessage<sdk::Error>(testing::HasSubstr(cause)));
  };
  refuses("room for 6x6", [](kiln_frame& f) { f.height = 7; });
  refuses("is empty", [](kiln_frame& f) { f.width = 0; });
  refuses("plane V takes", [](kiln_frame& f) { f.planes[2].memory.size = 53; });
  refuses("plane U takes", [](kiln_frame& f) { f.planes[1].offset = SIZE_MAX; });
  refuses("plane Y is null", [](kiln_frame& f) { f.planes[0].memory = {}; });
  refuses("overlap", [](kiln_frame& f) { f.planes[0].row_bytes = 5; });
  refuses("multiple of 90", [](kiln_frame& f) { f.rotation = 45; });
  refuses("crop", [](kiln_frame& f) { f.crop[0] = NAN; });
  refuses("colour space", [](kiln_frame& f) { f.colors = 4; });
  model_->Run();
  EXPECT_EQ(picture_, before);
}

INSTANTIATE_TEST_SUITE_P(, FramesTest, testing::ValuesIn(kBackends),
                         [](const auto& info) { return Name(info.param); });

class BufferFramesTest : public AppTest, public testing::WithParamInterface<Backend> {};

TEST_P(BufferFramesTest, AFrameIsReadWhereItLies) {
  ASSERT_NO_FATAL_FAILURE(Start(GetParam()));
  const std::unique_ptr<Model> model =
      Load(Negation(), {.input_formats = {{"x", {.object = Buffers(), .frame = {16, 8}}}}});
  ASSERT_NE(model, nullptr);
  Scene square(kSide, kSide);
  Tensor bytes = Tensor::Zeros(DataType::kUint8, model->inputs()[0].shape);
  square.Fill({.planes = {{{}, 2, 16, 1}, {{}, 129, 16, 2}, {{}, 128, 16, 2}}}, bytes.bytes);
  ASSERT_OK(model->BindInput(0, app_->MakeBuffer(bytes)));
  Frame frame = {{kSide, kSide},
                 {{{nullptr, 0, 2, 16, 1}, {nullptr, 0, 129, 16, 2}, {nullptr, 0, 128, 16, 2}}}};
  ASSERT_OK(FrameFeeder().Feed(*model, 0, frame));
  ASSERT_OK(model->Run());
  ASSERT_OK_AND_ASSIGN(const Tensor picture, model->GetOutput(0));
  for (int i = 0; i < kSide * kSide * 3; ++i)
    ASSERT_NEAR(-picture.As<float>()[i], square.Rgb(i / 3 % kSide, i / 3 / kSide)[i % 3], 0.01);
  frame.planes[1].offset = 160;
  EXPECT_ERROR(FrameFeeder().Feed(*model, 0, frame), "there are only 192");
}

INSTANTIATE_TEST_SUITE_P(, BufferFramesTest, testing::ValuesIn(kBackends),
                         [](const auto& info) { return Name(info.param); });

TEST(FrameFormats, SamplingIsOneKernelThatStoresOnlyThePicture) {
  const InferenceOptions options = {.input_formats = {{"x", {.scale = {2}, .frame = {64, 48}}}}};
  ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                       Compilation::Create(Negation(), {}, options, CutPolicy::kEverywhere));
  ASSERT_OK_AND_ASSIGN(const Plan plan, compilation.PlanWithoutConstants());
  ASSERT_EQ(plan.operations.size(), 1);
  EXPECT_EQ(plan.operations[0].writes.size(), 1);
}

TEST(FrameFormats, WhatIsNoPictureIsRefused) {
  const auto compile = [](const Graph& graph, const InferenceOptions& options) {
    return Compilation::Create(graph, {}, options).status();
  };
  const IoFormat frames = {.frame = {8, 8}};
  EXPECT_ERROR(compile(Negation(true), {.input_formats = {{"x", frames}}}), "add channels-first");
  EXPECT_ERROR(compile(Negation(), {.output_formats = {{"y", frames}}}), "only an input");
  for (const char* bad :
       {"yuv=0x0", "yuv=4x0", "yuv=4", "yuv=4096x4096", "yuv=4x4,float32", "yuv=4x4,hwdc4"})
    EXPECT_FALSE(ParseIoFormat(bad).ok()) << bad;
  EXPECT_EQ(ParseIoFormat(ToString(frames)).value(), frames);
}

}  // namespace
}  // namespace kiln
