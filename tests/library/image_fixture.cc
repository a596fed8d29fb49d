#include "tests/library/image_fixture.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/compiler.h"
#include "compiler/lowering/math.h"
#include "compiler/proof/model_check.h"

namespace kiln {

Photo::Photo(int columns, int rows)
    : width(columns), height(rows), bytes(size_t{4} * columns * rows) {
  std::mt19937 random(columns);
  for (uint8_t& byte : bytes) byte = random();
}

Rgb Photo::At(int x, int y) const {
  const size_t pixel = std::clamp(y, 0, height - 1) * width + std::clamp(x, 0, width - 1);
  Rgb color;
  std::copy_n(&bytes[4 * pixel], color.size(), color.begin());
  return color;
}

Rgb Photo::Sample(double x, double y) const {
  Rgb sum = {};
  if (x < 0 || y < 0 || x > width || y > height) return sum;
  const int left = static_cast<int>(std::floor(x - 0.5)),
            top = static_cast<int>(std::floor(y - 0.5));
  for (const int column : {left, left + 1}) {
    for (const int row : {top, top + 1}) {
      const double weight = (1 - std::abs(x - 0.5 - column)) * (1 - std::abs(y - 0.5 - row));
      for (size_t c = 0; c < sum.size(); ++c) sum[c] += weight * At(column, row)[c];
    }
  }
  return sum;
}

Graph ImageTest::Mirrors(int pictures, int64_t channels) {
  GraphBuilder b;
  for (int i = 0; i < pictures; ++i) {
    const NodeId x = b.Input(absl::StrCat("x", i), DataType::kFloat32, {1, kSide, kSide, channels});
    b.Output(absl::StrCat("y", i), DataType::kFloat32, Neg(b, x));
  }
  return std::move(b).Finish().value();
}

void ImageTest::Open(bool borrows) {
  if (borrows) app_ = App::Start(Backend::kOpenGl).value();
  device_.emplace(
      kiln_device_options{.backend = KILN_BACKEND_GL, .borrow_gl_context = borrows ? 1 : 0});
  RecordProperty("device", device_->name());
}

GpuInfo ImageTest::Target() const {
  size_t size = 0;
  const auto* info = static_cast<const char*>(kiln_device_gpu_info(device_.value().get(), &size));
  return DecodeGpuInfo({info, size}).value();
}

void ImageTest::Load(const Graph& graph, const std::string& format, InferenceOptions options) {
  for (const Port& input : graph.inputs())
    options.input_formats[input.name] = ParseIoFormat(format).value();
  const Compilation compilation = Compilation::Create(graph, Target(), options).value();
  const std::string file = compilation.BuildPlan().value();
  const sdk::Plan plan(file.data(), file.size());
  Graph formatted = graph;
  const PortForms forms = ApplyIoFormats(options, Backend::kOpenGl, formatted).value();
  for (const std::string& check :
       {compilation.BuildKernelCheck().value(), BuildModelCheck(formatted, forms).value()}) {
    model_.emplace(
        sdk::internal::Get<kiln_model*>(kiln_model_load_checked, device_.value().get(), plan.get(),
                                        kiln_bytes{check.data(), check.size()}, kiln_bytes{}));
  }
  pictures_.clear();
  for (const kiln_tensor& output : model_->outputs())
    pictures_.emplace_back(output.bytes / sizeof(float));
  for (size_t i = 0; i < pictures_.size(); ++i) model_->BindOutput(i, sdk::CpuMemory(pictures_[i]));
}

void ImageTest::ExpectPicture(const std::function<Rgb(int x, int y)>& expected,
                              size_t output) const {
  const std::vector<float>& picture = pictures_[output];
  const size_t channels = picture.size() / kSide / kSide;
  for (size_t i = 0; i < picture.size(); ++i) {
    const int pixel = static_cast<int>(i / channels), x = pixel % kSide, y = pixel / kSide;
    ASSERT_NEAR(-picture[i], expected(x, y)[i % channels], 0.01) << x << ", " << y;
  }
}

void ImageTest::ExpectShown(const kiln_frame& frame,
                            const std::function<Rgb(int x, int y)>& expected) {
  model_->SetFrame(0, frame);
  model_->Run();
  ExpectPicture(expected);
}

}  // namespace kiln
