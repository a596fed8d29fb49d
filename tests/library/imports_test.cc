// dma-bufs, AHardwareBuffers and sync files, against the mock of mock_egl.h.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <atomic>
#include <filesystem>
#include <thread>
#include <tuple>

#include "compiler/compiler.h"
#include "executor/gl/api.h"
#include "plan_format/support/open_file.h"
#include "tests/library/image_fixture.h"
#include "tests/library/mock_egl.h"

namespace kiln {
namespace {

using testing::IsSupersetOf;
using testing::Pair;

constexpr uint32_t kAbgr8888 = 0x34324241;
constexpr uint32_t kNv12 = 0x3231564e;

OpenFile FileOf(const std::vector<uint8_t>& bytes) {
  OpenFile file("a buffer", memfd_create("buffer", MFD_CLOEXEC));
  EXPECT_OK(file.Write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  return file;
}

ptrdiff_t CountDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

// The parameter says whether the context is the app's.
class ImportsTest : public ImageTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    mock_ = {};
    Open(GetParam());
  }

  void TearDown() override {
    model_.reset();
    EXPECT_EQ(mock_.images, 0);
    EXPECT_EQ(mock_.syncs, 0);
  }

  kiln_frame HardwareFrame() {
    return sdk::ImageFrame(sdk::HardwareBuffer(&hardware_), kSide, kSide);
  }

  MockEgl& mock_ = TheMockEgl();
  const Photo square_{kSide, kSide};
  AHardwareBuffer hardware_ = {kSide, kSide, square_.bytes.data()};
  const std::function<Rgb(int, int)> same_ = [this](int x, int y) { return square_.At(x, y); };
};

TEST_P(ImportsTest, AHardwareBufferIsHeldUntilTheNext) {
  Load(Mirrors(), "hardware-buffer,yuv=16x12");
  kiln_frame frame = HardwareFrame();
  ExpectShown(frame, same_);
  frame.rotation = 270;
  const auto turned = [&](int x, int y) { return square_.At(kSide - 1 - y, x); };
  ExpectShown(frame, turned);
  EXPECT_EQ(mock_.images, 1);

  hardware_.rgba = nullptr;
  EXPECT_THAT([&] { model_->SetFrame(0, HardwareFrame()); },
              Refuses(KILN_INVALID_ARGUMENT, "GPU_SAMPLED_IMAGE"));
  frame.image.pointer = nullptr;
  EXPECT_THAT([&] { model_->SetFrame(0, frame); }, Refuses(KILN_INVALID_ARGUMENT, "is null"));
  model_->Run();
  ExpectPicture(turned);
}

TEST_P(ImportsTest, ABufferIsNotImportedAgainAfterAnotherModelsTurn) {
  Load(Mirrors(), "hardware-buffer,yuv=6x6");
  model_->SetFrame(0, HardwareFrame());
  model_->OpenSignature("").SetFrame(0, HardwareFrame());
  EXPECT_THAT([&] { model_->Run(); },
              Refuses(KILN_FAILED_PRECONDITION, "input 0 (\"x0\"): nothing is bound"));
  ExpectShown(HardwareFrame(), same_);
}

TEST_P(ImportsTest, ADmaBufHasItsPlanesColoursAndModifier) {
  Load(Mirrors(), "dma-buf,yuv=16x12");
  {
    const OpenFile file = FileOf(square_.bytes);
    const kiln_dma_buf rgba = {
        .fourcc = kAbgr8888, .plane_count = 1, .planes = {{file.descriptor(), 0, 4 * kSide}}};
    model_->SetFrame(0, sdk::ImageFrame(sdk::DmaBuf(rgba), kSide, kSide));
  }
  model_->Run();
  ExpectPicture(same_);
  EXPECT_THAT(mock_.attributes,
              IsSupersetOf({Pair(EGL_YUV_COLOR_SPACE_HINT_EXT, EGL_ITU_REC601_EXT),
                            Pair(EGL_SAMPLE_RANGE_HINT_EXT, EGL_YUV_FULL_RANGE_EXT)}));
  EXPECT_FALSE(mock_.attributes.contains(EGL_DMA_BUF_PLANE0_MODIFIER_LO_EXT));

  // Grey, with padded rows and the chroma in a file of its own.
  std::vector<uint8_t> no_color(100, 128);
  std::fill_n(no_color.begin(), 10, 0);
  const OpenFile luma = FileOf(square_.bytes), chroma = FileOf(no_color);
  const kiln_dma_buf nv12 = {.fourcc = kNv12,
                             .has_modifier = 1,
                             .modifier = 0x0500000000000001,
                             .plane_count = 2,
                             .planes = {{luma.descriptor(), 3, 16}, {chroma.descriptor(), 10, 8}}};
  kiln_frame frame = sdk::ImageFrame(sdk::DmaBuf(nv12), kSide, kSide);
  ExpectShown(frame, [&](int x, int y) {
    const double grey = square_.bytes[3 + 16 * y + x];
    return Rgb{grey, grey, grey};
  });
  frame.colors = KILN_BT709_LIMITED;
  model_->SetFrame(0, frame);
  EXPECT_THAT(mock_.attributes,
              IsSupersetOf({Pair(EGL_YUV_COLOR_SPACE_HINT_EXT, EGL_ITU_REC709_EXT),
                            Pair(EGL_SAMPLE_RANGE_HINT_EXT, EGL_YUV_NARROW_RANGE_EXT),
                            Pair(EGL_DMA_BUF_PLANE0_MODIFIER_LO_EXT, 1),
                            Pair(EGL_DMA_BUF_PLANE1_MODIFIER_HI_EXT, 0x05000000)}));

  const auto refuses = [&](int32_t code, const char* cause, const auto& change) {
    kiln_dma_buf bad = nv12;
    change(bad);
    frame.image = sdk::DmaBuf(bad);
    EXPECT_THAT([&] { model_->SetFrame(0, frame); }, Refuses(code, cause));
  };
  refuses(KILN_INVALID_ARGUMENT, "from 1 to 4 planes", [](kiln_dma_buf& b) { b.plane_count = 0; });
  refuses(KILN_INVALID_ARGUMENT, "from 1 to 4 planes", [](kiln_dma_buf& b) { b.plane_count = 5; });
  refuses(KILN_INVALID_ARGUMENT, "plane 1 of the dma-buf",
          [](kiln_dma_buf& b) { b.planes[1].fd = -1; });
  refuses(KILN_INVALID_ARGUMENT, "layout (EGL error 0x3009)",
          [](kiln_dma_buf& b) { b.fourcc = 1; });
  mock_.hidden = "EGL_EXT_image_dma_buf_import_modifiers";
  refuses(KILN_UNIMPLEMENTED, mock_.hidden.c_str(), [](kiln_dma_buf&) {});
  EXPECT_EQ(mock_.images, 1);
}

TEST_P(ImportsTest, OnlyWhereMesaMayLeaveYuvUnconvertedIsAFrameDrawnFirst) {
  const Photo large(12, 12);
  AHardwareBuffer other = {large.width, large.height, large.bytes.data()};
  const OpenFile ready("a fence", eventfd(1, EFD_CLOEXEC));
  for (const auto& [renderer, version, units, calls] :
       {std::tuple("Mali-G610", "OpenGL ES 3.2 v1.r32p1", 2, "WKF"),
        {"FD660", "OpenGL ES 3.2 Mesa 25.0.7", 1, "WDKF"},
        {"llvmpipe", "OpenGL ES 3.2 Mesa 25.0.7", 1, "WKF"},
        {"llvmpipe", "OpenGL ES 3.2 Mesa 25.0.7", 2, "WDKF"}}) {
    mock_.renderer = renderer;
    mock_.version = version;
    mock_.texture_units = units;
    Load(Mirrors(), "hardware-buffer,yuv=17x12");
    ExpectShown(sdk::ImageFrame(sdk::HardwareBuffer(&other), large.width, large.height),
                [&](int x, int y) { return large.Sample(2 * x + 1, 2 * y + 1); });
    model_->SetFrame(0, HardwareFrame());
    mock_.calls.clear();
    model_->StartAfter(ready.descriptor());
    EXPECT_EQ(mock_.calls, calls) << renderer;
    EXPECT_TRUE(model_->Wait());
    ExpectPicture(same_);
  }
}

TEST_P(ImportsTest, ARunLiesBetweenItsFences) {
  Load(Mirrors(), "hardware-buffer,yuv=6x6");
  model_->SetFrame(0, HardwareFrame());
  const OpenFile ready("a fence", eventfd(0, EFD_CLOEXEC));
  const ptrdiff_t descriptors = CountDescriptors();
  std::atomic<bool> has_signalled = false;
  mock_.calls.clear();
  {
    const std::jthread camera([&] {
      absl::SleepFor(absl::Milliseconds(50));
      has_signalled = true;
      eventfd_write(ready.descriptor(), 1);
    });
    const OpenFile done("a fence", model_->StartFenced(ready.descriptor()));
    pollfd wanted = {done.descriptor(), POLLIN, 0};
    EXPECT_EQ(poll(&wanted, 1, 60'000), 1);
    EXPECT_TRUE(has_signalled);
  }
  EXPECT_EQ(mock_.calls, "WKFSFE");
  EXPECT_TRUE(model_->Wait());
  ExpectPicture(same_);

  mock_.calls.clear();
  model_->StartAfter(ready.descriptor());
  model_->StartAfter(-1);
  EXPECT_EQ(mock_.calls, "WKFKF");
  EXPECT_EQ(CountDescriptors(), descriptors);
}

TEST_P(ImportsTest, TheFenceOfALimitedRunFollowsItsLastKernel) {
  const std::string file = Compilation::Create(MaskNetwork(), Target(), {}, CutPolicy::kEverywhere)
                               .value()
                               .BuildPlan()
                               .value();
  model_.emplace(sdk::Plan(file.data(), file.size()), &*device_);
  const Tensor input = Noise({1, 9, 7, 3}, 3);
  model_->BindInput(0, sdk::CpuMemory(input.bytes));
  model_->LimitWorkInFlight(1);
  mock_.calls.clear();
  const OpenFile done("a fence", model_->StartFenced());
  EXPECT_THAT(mock_.calls, testing::MatchesRegex("KFK+SFE"));
}

TEST_P(ImportsTest, ABadFenceStartsNothing) {
  Load(Mirrors(), "hardware-buffer,yuv=6x6");
  model_->SetFrame(0, HardwareFrame());
  const OpenFile plain = FileOf({1});
  const ptrdiff_t descriptors = CountDescriptors();
  mock_.calls.clear();
  EXPECT_THAT([&] { model_->StartAfter(-2); },
              Refuses(KILN_INVALID_ARGUMENT, "no open file descriptor"));
  int done = 0;
  EXPECT_THAT(
      [&] {
        sdk::internal::Check(kiln_model_start_fenced(model_->get(), plain.descriptor(), &done));
      },
      Refuses(KILN_INVALID_ARGUMENT, "as a sync file"));
  EXPECT_EQ(done, -1);
  EXPECT_EQ(CountDescriptors(), descriptors);
  for (const char* extension : {"EGL_ANDROID_native_fence_sync", "EGL_KHR_wait_sync"}) {
    mock_.hidden = extension;
    EXPECT_THAT([&] { return model_->StartFenced(); }, Refuses(KILN_UNIMPLEMENTED, extension));
  }
  EXPECT_EQ(mock_.calls, "");
}

TEST_P(ImportsTest, ALoadNamesTheExtensionThatIsLacking) {
  for (const auto& [object, extension] :
       {std::pair("dma-buf", "GL_OES_EGL_image_external_essl3"),
        {"dma-buf", "EGL_KHR_gl_texture_2D_image"},
        {"dma-buf", "EGL_EXT_image_dma_buf_import"},
        {"hardware-buffer", "EGL_ANDROID_get_native_client_buffer"},
        {"hardware-buffer", "EGL_ANDROID_image_native_buffer"}}) {
    mock_.hidden = extension;
    const std::string format = std::string(object) + ",yuv=6x6";
    EXPECT_THAT([&] { Load(Mirrors(), format); },
                Refuses(KILN_UNIMPLEMENTED, "the driver lacks " + mock_.hidden + ","));
  }
}

TEST_F(ImageTest, TheAppsDrawingStateNeitherChangesNorMatters) {
  TheMockEgl() = {.renderer = "V3D 4.2.14.0"};
  Open(/*borrows=*/true);
  Load(Mirrors(), "hardware-buffer,yuv=8x8");
  const gl::Api& gl = gl::api();
  GLuint framebuffer = 0, vertices = 0;
  gl.glGenFramebuffers(1, &framebuffer);
  gl.glBindFramebuffer(GL_DRAW_FRAMEBUFFER, framebuffer);
  gl.glGenVertexArrays(1, &vertices);
  gl.glBindVertexArray(vertices);
  gl.glViewport(3, 2, 1, 1);
  gl.glColorMaskiOES(0, GL_FALSE, GL_TRUE, GL_FALSE, GL_TRUE);
  gl.glEnableiOES(GL_BLEND, 0);
  for (const GLenum each : {GL_CULL_FACE, GL_RASTERIZER_DISCARD, GL_SCISSOR_TEST, GL_DEPTH_TEST})
    gl.glEnable(each);
  const auto snapshot = [&] {
    std::vector<std::array<GLint, 4>> state = {{static_cast<GLint>(gl.glGetError())}};
    for (const GLenum property :
         {GL_DRAW_FRAMEBUFFER_BINDING, GL_VERTEX_ARRAY_BINDING, GL_VIEWPORT, GL_COLOR_WRITEMASK,
          GL_BLEND, GL_CULL_FACE, GL_DITHER, GL_RASTERIZER_DISCARD, GL_SCISSOR_TEST,
          GL_CURRENT_PROGRAM, GL_SAMPLER_BINDING, GL_TEXTURE_BINDING_2D,
          GL_TEXTURE_BINDING_EXTERNAL_OES}) {
      gl.glGetIntegerv(property, state.emplace_back().data());
    }
    gl.glGetIntegeri_v(GL_BLEND, 1, state.emplace_back().data());
    return state;
  };
  const auto before = snapshot();
  const Photo photo(kSide, kSide);
  AHardwareBuffer buffer = {kSide, kSide, photo.bytes.data()};
  TheMockEgl().calls.clear();
  ExpectShown(sdk::ImageFrame(sdk::HardwareBuffer(&buffer), kSide, kSide),
              [&](int x, int y) { return photo.At(x, y); });
  EXPECT_EQ(TheMockEgl().calls, "DK");
  EXPECT_EQ(snapshot(), before);
}

INSTANTIATE_TEST_SUITE_P(, ImportsTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "borrowed" : "own"; });

}  // namespace
}  // namespace kiln
