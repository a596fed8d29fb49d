#include <thread>

#include "compiler/graph/interpreter.h"
#include "executor/gl/api.h"
#include "tests/library/fixture.h"

namespace kiln {
namespace {

constexpr GLuint kUnits = 4;

class BorrowedGlTest : public AppTest {
 protected:
  void SetUp() override { Start(Backend::kOpenGl); }

  // Sets everything that a compute engine might touch to something that would break it.
  void Clutter() {
    const gl::Api& gl = gl::api();
    for (GLuint unit = 0; unit < kUnits; ++unit) {
      const GLuint buffer = std::get<GlBuffer>(app_->MakeBuffer(Noise({1024}, 1))).name;
      gl.glBindBufferRange(GL_SHADER_STORAGE_BUFFER, unit, buffer, 256 * unit, 64);
      gl.glActiveTexture(GL_TEXTURE0 + unit);
      const GLuint texture = std::get<GlTexture>(app_->MakeTexture(Noise({16}, 1), 2)).name;
      gl.glBindImageTexture(unit, texture, 0, GL_FALSE, 0, GL_READ_ONLY, GL_RGBA32F);
      GLuint sampler = 0;
      gl.glGenSamplers(1, &sampler);
      gl.glBindSampler(unit, sampler);
    }
    for (const GLenum target : {GL_SHADER_STORAGE_BUFFER, GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER,
                                GL_PIXEL_PACK_BUFFER, GL_PIXEL_UNPACK_BUFFER}) {
      gl.glBindBuffer(target, std::get<GlBuffer>(app_->MakeBuffer(Noise({4}, 1))).name);
    }
    gl.glPixelStorei(GL_UNPACK_ROW_LENGTH, 999);
    gl.glPixelStorei(GL_UNPACK_SKIP_ROWS, 3);
    gl.glPixelStorei(GL_UNPACK_ALIGNMENT, 8);
    const char* source = "#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() {}";
    const GLuint shader = gl.glCreateShader(GL_COMPUTE_SHADER);
    const GLuint program = gl.glCreateProgram();
    gl.glShaderSource(shader, 1, &source, nullptr);
    gl.glCompileShader(shader);
    gl.glAttachShader(program, shader);
    gl.glLinkProgram(program);
    gl.glUseProgram(program);
    ASSERT_EQ(gl.glGetError(), GL_NO_ERROR);
  }

  static std::vector<GLint> Snapshot() {
    const gl::Api& gl = gl::api();
    std::vector<GLint> state = {static_cast<GLint>(gl.glGetError())};
    for (const GLenum property :
         {GL_CURRENT_PROGRAM, GL_SHADER_STORAGE_BUFFER_BINDING, GL_COPY_READ_BUFFER_BINDING,
          GL_COPY_WRITE_BUFFER_BINDING, GL_PIXEL_PACK_BUFFER_BINDING,
          GL_PIXEL_UNPACK_BUFFER_BINDING, GL_UNPACK_ROW_LENGTH, GL_UNPACK_SKIP_ROWS,
          GL_UNPACK_ALIGNMENT, GL_READ_FRAMEBUFFER_BINDING, GL_ACTIVE_TEXTURE}) {
      gl.glGetIntegerv(property, &state.emplace_back());
    }
    const GLint active = state.back();
    for (GLuint unit = 0; unit < kUnits; ++unit) {
      for (const GLenum property :
           {GL_SHADER_STORAGE_BUFFER_BINDING, GL_SHADER_STORAGE_BUFFER_START,
            GL_SHADER_STORAGE_BUFFER_SIZE, GL_IMAGE_BINDING_NAME, GL_IMAGE_BINDING_ACCESS,
            GL_IMAGE_BINDING_FORMAT}) {
        gl.glGetIntegeri_v(property, unit, &state.emplace_back());
      }
      gl.glActiveTexture(GL_TEXTURE0 + unit);
      gl.glGetIntegerv(GL_TEXTURE_BINDING_2D, &state.emplace_back());
      gl.glGetIntegerv(GL_SAMPLER_BINDING, &state.emplace_back());
    }
    gl.glActiveTexture(active);
    return state;
  }

  const Graph graph_ = MaskNetwork();
  const std::vector<Tensor> inputs_ = {Noise({1, 9, 7, 3}, 3)};
};

TEST_F(BorrowedGlTest, TheAppsStateNeitherChangesNorMatters) {
  const Tensor expected = Interpreter(graph_).Run(inputs_).value()[0];
  Clutter();
  const std::vector<GLint> before = Snapshot();
  for (const StorageType storage : {StorageType::kBuffer, StorageType::kTexture}) {
    std::unique_ptr<Model> model =
        Load(graph_, {.storage = storage, .usage = Usage::kFastSingleAnswer});
    EXPECT_EQ(Snapshot(), before);
    ASSERT_OK(model->Poison());
    ExpectClose(model->Infer(inputs_).value()[0], expected, 1e-5);
    EXPECT_EQ(Snapshot(), before);
    ASSERT_OK(model->Profile(1));
    model.reset();
    EXPECT_EQ(Snapshot(), before);
  }
}

TEST_F(BorrowedGlTest, AFreshContextIsLeftWithoutAnError) {
  ASSERT_OK(Load(graph_, {.storage = StorageType::kTexture, .usage = Usage::kFastSingleAnswer})
                ->Infer(inputs_));
  EXPECT_EQ(gl::api().glGetError(), GL_NO_ERROR);
}

TEST_F(BorrowedGlTest, AnotherThreadGetsAnErrorButMayDestroyTheModel) {
  std::unique_ptr<Model> model = Load(graph_, {});
  const std::unique_ptr<Model> other = Load(graph_, {});
  ASSERT_OK(model->SetInput(0, inputs_[0]));
  std::thread([&] {
    EXPECT_ERROR(model->Run(), "not current on this thread");
    EXPECT_ERROR(Device::Open({.borrows_gl_context = true}), "none is current on this thread");
  }).join();
  EXPECT_OK(model->Run());
  std::thread([&] { model.reset(); }).join();
  EXPECT_OK(other->Infer(inputs_));
}

TEST_F(BorrowedGlTest, AWaitOnAnotherThreadDoesNotLoseTheRun) {
  const std::unique_ptr<Model> model = Load(graph_, {});
  Tensor mask = Tensor::Zeros(DataType::kFloat32, {1, 9, 7, 1});
  ASSERT_OK(model->SetInput(0, inputs_[0]));
  ASSERT_OK(model->BindOutput(0, CpuMemory{mask.bytes.data(), mask.bytes.size()}));
  ASSERT_OK(model->Start());
  std::thread([&] {
    EXPECT_ERROR(model->Wait(absl::Seconds(1)), "not current on this thread");
  }).join();
  EXPECT_TRUE(model->Wait(absl::InfiniteDuration()).value());
  ExpectClose(mask, Interpreter(graph_).Run(inputs_).value()[0], 1e-5);
}

TEST_F(BorrowedGlTest, OpenGlObjectsChooseTheBackEndAndNeedTheAppsContext) {
  ASSERT_OK_AND_ASSIGN(const Plan plan,
                       CompilePlan(graph_, {.input_formats = {{"0", {Buffers()}}}}));
  EXPECT_OK(Device::Open(SuitedTo(plan)).value()->Load(plan));
  EXPECT_ERROR(Device::Open({.backend = Backend::kOpenGl}).value()->Load(plan),
               "must borrow the app's context");
  EXPECT_ERROR(Device::Open({.backend = Backend::kOpenCl, .borrows_gl_context = true}),
               "two back ends");
}

TEST_F(BorrowedGlTest, AnObjectThatIsGoneIsAnError) {
  const std::unique_ptr<Model> model = Load(graph_, {.input_formats = {{"0", {Buffers()}}}});
  EXPECT_ERROR(model->BindInput(0, GlBuffer{12345}), "the context has no buffer 12345");
  const GlBuffer buffer = std::get<GlBuffer>(app_->MakeBuffer(inputs_[0]));
  ASSERT_OK(model->BindInput(0, buffer));
  gl::api().glDeleteBuffers(1, &buffer.name);
  EXPECT_ERROR(model->Run(), "a bound object has changed");
}

}  // namespace
}  // namespace kiln
