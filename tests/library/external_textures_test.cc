// Frames in a GL_TEXTURE_EXTERNAL_OES, on the real driver.
#include <cmath>

#include "compiler/compiler.h"
#include "executor/gl/api.h"
#include "plan_format/plan/features.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/verifier.h"
#include "tests/library/image_fixture.h"

namespace kiln {
namespace {

class ExternalTexturesTest : public ImageTest {
 protected:
  void SetUp() override { Open(/*borrows=*/true); }

  // As a SurfaceTexture does, it gives the texture another image.
  void Show(const Photo& photo, GLuint texture) {
    const Tensor pixels = {DataType::kUint8, {photo.height, photo.width, 4}, photo.bytes};
    const uintptr_t source = std::get<GlTexture>(app_->MakeTexture(pixels, photo.width)).name;
    const gl::Api& gl = gl::api();
    EGLImageKHR image =
        gl.eglCreateImageKHR(gl.eglGetCurrentDisplay(), gl.eglGetCurrentContext(),
                             EGL_GL_TEXTURE_2D_KHR, std::bit_cast<void*>(source), nullptr);
    gl.glBindTexture(GL_TEXTURE_EXTERNAL_OES, texture);
    gl.glEGLImageTargetTexture2DOES(GL_TEXTURE_EXTERNAL_OES, image);
    gl.eglDestroyImageKHR(gl.eglGetCurrentDisplay(), image);
    ASSERT_EQ(gl.glGetError(), GL_NO_ERROR);
  }

  kiln_frame FrameOf(const Photo& photo) {
    GLuint texture = 0;
    gl::api().glGenTextures(1, &texture);
    Show(photo, texture);
    return sdk::ImageFrame(sdk::GlExternalTexture(texture), photo.width, photo.height);
  }

  const Photo square_{kSide, kSide};
  const std::function<Rgb(int, int)> same_ = [this](int x, int y) { return square_.At(x, y); };
};

TEST_F(ExternalTexturesTest, EachRunHasItsOwnTurnMirrorCropAndSize) {
  for (const StorageType storage : {StorageType::kBuffer, StorageType::kTexture}) {
    Load(Mirrors(), "gl-external,yuv=33x14", {.storage = storage});
    ASSERT_EQ(model_->inputs().size(), 1);
    EXPECT_EQ(model_->inputs()[0].object_type, KILN_GL_EXTERNAL_TEXTURE);
    EXPECT_EQ(model_->inputs()[0].frame_width, 33);
    kiln_frame frame = FrameOf(square_);
    ExpectShown(frame, same_);
    frame.rotation = 90;
    ExpectShown(frame, [&](int x, int y) { return square_.At(y, kSide - 1 - x); });
    frame.mirror = 1;
    ExpectShown(frame, [&](int x, int y) { return square_.At(y, x); });

    // It reaches past the right edge.
    const Photo wide(33, 14);
    frame = FrameOf(wide);
    std::ranges::copy(std::array{22.25F, 6.0F, 15.0F, 7.5F}, frame.crop);
    ExpectShown(frame, [&](int x, int y) {
      return wide.Sample(22.25 + 2.5 * (x + 0.5), 6 + 1.25 * (y + 0.5));
    });
    std::ranges::copy(std::array{4.0F, 2.0F, 6.0F, 3.0F}, frame.crop);
    frame.tilt = 30;
    ExpectShown(frame, [&](int x, int y) {
      const double across = x - 2.5, down = (y - 2.5) / 2, cosine = std::sqrt(3) / 2;
      return wide.Sample(7 + across * cosine - down / 2, 3.5 + across / 2 + down * cosine);
    });
  }
}

TEST_F(ExternalTexturesTest, AWideFrameKeepsItsPixelsApartInHalves) {
  Load(Mirrors(), "gl-external,yuv=4001x6", {.precision = Precision::kF16Fast});
  const Photo wide(4001, kSide);
  kiln_frame frame = FrameOf(wide);
  std::ranges::copy(std::array{3995.0F, 0.0F, 6.0F, 6.0F}, frame.crop);
  ExpectShown(frame, [&](int x, int y) { return wide.At(3995 + x, y); });
}

TEST_F(ExternalTexturesTest, AGreyModelGetsLumaBetweenBars) {
  Load(Mirrors(1, 1), "gl-external,yuv=16x12");
  const Photo strip(kSide, 3);
  kiln_frame frame = FrameOf(strip);
  frame.letterbox = 1;
  ExpectShown(frame, [&](int x, int y) {
    const auto [red, green, blue] = strip.At(x, y - 1);
    return y < 1 || y > 3 ? Rgb() : Rgb{0.299 * red + 0.587 * green + 0.114 * blue};
  });
}

TEST_F(ExternalTexturesTest, TwoInputsHaveTheirOwnSizes) {
  Load(Mirrors(2), "gl-external,yuv=16x12");
  const Photo large(12, 12);
  model_->SetFrame(1, FrameOf(large));
  ExpectShown(FrameOf(square_), same_);
  ExpectPicture([&](int x, int y) { return large.Sample(2 * x + 1, 2 * y + 1); }, 1);
}

TEST_F(ExternalTexturesTest, ARunSeesTheTexturesLatestImageAndLeavesTheAppsBinding) {
  const kiln_frame frame = FrameOf(square_);
  const GLuint apps = FrameOf(square_).image.name;
  const auto bound = [] {
    GLint name = 0;
    gl::api().glGetIntegerv(GL_TEXTURE_BINDING_EXTERNAL_OES, &name);
    return name;
  };
  Load(Mirrors(), "gl-external,yuv=6x6");
  ExpectShown(frame, same_);
  EXPECT_EQ(bound(), apps);
  Photo next = square_;
  std::ranges::reverse(next.bytes);
  Show(next, frame.image.name);
  model_->Run();
  ExpectPicture([&](int x, int y) { return next.At(x, y); });
  model_.reset();
  EXPECT_EQ(gl::api().glIsTexture(frame.image.name), GL_TRUE);
  EXPECT_EQ(gl::api().glGetError(), GL_NO_ERROR);
}

TEST_F(ExternalTexturesTest, ABadFrameIsRefusedAndTheLastStays) {
  Load(Mirrors(), "gl-external,yuv=8x6");
  EXPECT_THAT([&] { model_->Run(); }, Refuses(KILN_FAILED_PRECONDITION, "nothing is bound"));
  const kiln_frame good = FrameOf(square_);
  model_->SetFrame(0, good);
  const auto refuses = [&](const char* cause, const auto& change) {
    kiln_frame frame = good;
    frame.mirror = 1;
    change(frame);
    EXPECT_THAT([&] { model_->SetFrame(0, frame); }, Refuses(KILN_INVALID_ARGUMENT, cause));
  };
  const GLuint plain = std::get<GlTexture>(app_->MakeTexture(Noise({16}, 1), 2)).name;
  refuses("room for 8x6", [](kiln_frame& f) { f.height = 7; });
  refuses("is empty", [](kiln_frame& f) { f.width = 0; });
  refuses("is null", [](kiln_frame& f) { f.image.name = 0; });
  refuses("no GL_TEXTURE_EXTERNAL_OES 999", [](kiln_frame& f) { f.image.name = 999; });
  refuses("no GL_TEXTURE_EXTERNAL_OES", [&](kiln_frame& f) { f.image.name = plain; });
  refuses("no image, but the input takes a gl-external", [](kiln_frame& f) { f.image = {}; });
  refuses("a frame's image is", [](kiln_frame& f) { f.image.type = KILN_GL_TEXTURE; });
  refuses("gl-external, not hardware-buffer",
          [](kiln_frame& f) { f.image = sdk::HardwareBuffer(&f); });
  EXPECT_THAT([&] { model_->BindInput(0, good.image); },
              Refuses(KILN_INVALID_ARGUMENT, "a frame's image"));
  model_->Run();
  ExpectPicture(same_);

  gl::api().glDeleteTextures(1, &good.image.name);
  EXPECT_THAT([&] { model_->Run(); }, Refuses(KILN_INVALID_ARGUMENT, "a bound object has changed"));
  Load(Mirrors(), "yuv=8x6");
  refuses("cpu, not gl-external", [](kiln_frame&) {});
}

TEST_F(ExternalTexturesTest, AnAppBuiltBeforeImagesStillGivesPlanes) {
  Load(Mirrors(1, 1), "yuv=6x6");
  const std::vector<uint8_t> grey(54, 77);
  kiln_frame frame = {.struct_size = offsetof(kiln_frame, image), .image = {.type = -1}};
  sdk::internal::Check(
      kiln_frame_packed(KILN_NV12, kSide, kSide, {grey.data(), grey.size()}, &frame));
  sdk::internal::Check(kiln_model_set_frame(model_->get(), 0, &frame, nullptr));
  model_->Run();
  ExpectPicture([](int, int) { return Rgb{77}; });
}

TEST_F(ExternalTexturesTest, OneKernelSamplesItAndThePlanNamesItsFeature) {
  const IoFormat format = ParseIoFormat("gl-external,yuv=3840x2160").value();
  EXPECT_EQ(ParseIoFormat(ToString(format)).value(), format);
  for (const int64_t channels : {1, 3}) {
    ASSERT_OK_AND_ASSIGN(
        const Compilation compilation,
        Compilation::Create(Mirrors(1, channels), {.backend = Backend::kOpenGl},
                            {.input_formats = {{"x0", format}}}, CutPolicy::kEverywhere));
    ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan());
    ASSERT_OK_AND_ASSIGN(Plan plan, DecodePlan(file));
    ASSERT_EQ(plan.operations.size(), 1);
    EXPECT_EQ(plan.operations[0].writes.size(), 1);
    EXPECT_EQ(BufferBytes(plan, BufferRole::kArena), 0);
    EXPECT_THAT(FeaturesOf(plan), testing::ElementsAre(Feature{"external-textures", "0.2.0"}));
    EXPECT_ERROR(Device::Open({.backend = Backend::kOpenGl}).value()->Load(plan), "must borrow");

    Plan writing = plan;
    writing.operations[0].reads.clear();
    writing.operations[0].writes.push_back(plan.inputs[0].region);
    EXPECT_ERROR(VerifyPlan(writing), "writes the external texture");
    plan.target.backend = Backend::kOpenCl;
    EXPECT_ERROR(VerifyPlan(plan), "an external texture is an input of bytes");
  }
  EXPECT_ERROR(Compilation::Create(Mirrors(), {.backend = Backend::kOpenCl},
                                   {.input_formats = {{"x0", format}}}),
               "a gl-external needs another back end");
  EXPECT_ERROR(Compilation::Create(Mirrors(), Target(), {.output_formats = {{"y0", format}}}),
               "only an input");
  EXPECT_ERROR(ParseIoFormat("dma-buf"), "give the largest");
}

}  // namespace
}  // namespace kiln
