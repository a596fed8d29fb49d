#include <stb/stb_image_write.h>

#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include "client/cli/io/image.h"
#include "client/cli/io/input_file.h"
#include "client/cli/io/npy.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;
using namespace std::string_literals;

template <typename T>
Tensor Make(DataType type, const Shape& shape, const std::vector<T>& values) {
  Tensor tensor = Tensor::Zeros(type, shape);
  std::ranges::copy(values, tensor.As<T>().begin());
  return tensor;
}

template <typename T>
std::vector<T> Values(const Tensor& tensor) {
  return {tensor.As<T>().begin(), tensor.As<T>().end()};
}

std::string Npy(const std::string& dictionary, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dictionary.size());
  return "\x93NUMPY"s + version + '\0' + length + dictionary + data;
}

std::string Header(const std::string& type, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }\n";
}

TEST(NpyTest, WritesTheHeaderThatNumPyWrites) {
  std::string header = Header("<i2", "(2,)");
  header.insert(header.size() - 1, 118 - header.size(), ' ');
  EXPECT_EQ(EncodeNpy(Make<int16_t>(DataType::kInt16, {2}, {1, -2})),
            Npy(header, "\x01\x00\xfe\xff"s));
}

TEST(NpyTest, EveryTypeAndRankRoundTrips) {
  for (int type = 0; type <= static_cast<int>(DataType::kBool); ++type) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0, 5}, Shape{1, 2, 3, 1, 2, 2}}) {
      Tensor tensor = Tensor::Zeros(static_cast<DataType>(type), shape);
      for (size_t i = 0; i < tensor.bytes.size(); ++i) tensor.bytes[i] = i % 3 == 0 ? 1 : 0;
      ASSERT_OK_AND_ASSIGN(const Tensor decoded, DecodeNpy(EncodeNpy(tensor)));
      EXPECT_EQ(decoded, tensor);
    }
  }
}

TEST(NpyTest, ReadsFortranOrder) {
  ASSERT_OK_AND_ASSIGN(const Tensor tensor,
                       DecodeNpy(Npy(Header("|u1", "(2, 3, 2)", true), "agciekbhdjfl")));
  EXPECT_EQ(tensor.shape, (Shape{2, 3, 2}));
  EXPECT_EQ(std::string(tensor.bytes.begin(), tensor.bytes.end()), "abcdefghijkl");
}

TEST(NpyTest, ReadsBigEndianInEveryVersion) {
  for (const char version : {1, 2, 3}) {
    ASSERT_OK_AND_ASSIGN(const Tensor tensor,
                         DecodeNpy(Npy(Header(">f4", "(1,)"), "\x3f\xc0\x00\x00"s, version)));
    EXPECT_THAT(Values<float>(tensor), ElementsAre(1.5F));
  }
}

TEST(NpyTest, RefusesEveryTruncation) {
  const std::string file = EncodeNpy(Tensor::Zeros(DataType::kFloat32, {2, 2}));
  for (size_t size = 6; size < file.size(); ++size) {
    EXPECT_ERROR(DecodeNpy(file.substr(0, size)), "truncated");
  }
}

TEST(NpyTest, NamesWhatItCannotRead) {
  EXPECT_ERROR(DecodeNpy(Npy(Header("<c8", "()"), "12345678")), "'<c8'");
  EXPECT_ERROR(DecodeNpy(Npy(Header("|O", "()"), "1234")), "'|O'");
  EXPECT_ERROR(DecodeNpy(Npy("{'descr': [('a', '<f4')]}", "")), "structured");
  EXPECT_ERROR(DecodeNpy(Npy(Header("<f4", "(-1,)"), "")), "shape");
  EXPECT_ERROR(DecodeNpy(Npy(Header("<f4", "(4294967296, 4294967296)"), "")), "too large");
  EXPECT_ERROR(DecodeNpy(Npy(Header("|u1", "()"), "a", 4)), "version 4");
}

TEST(InputFileTest, ConvertsWithinAKindOnly) {
  const std::string doubles = EncodeNpy(Make<double>(DataType::kFloat64, {2}, {0.5, -3}));
  ASSERT_OK_AND_ASSIGN(const Tensor floats, DecodeInputFile(doubles, DataType::kFloat32, {-1}));
  EXPECT_THAT(Values<float>(floats), ElementsAre(0.5F, -3.0F));
  EXPECT_ERROR(DecodeInputFile(doubles, DataType::kInt32, {2}), "float64, but the model expects");

  const std::string longs = EncodeNpy(Make<int64_t>(DataType::kInt64, {2}, {7, 300}));
  EXPECT_OK(DecodeInputFile(longs, DataType::kInt32, {2}));
  EXPECT_ERROR(DecodeInputFile(longs, DataType::kUint8, {2}), "300");
  EXPECT_ERROR(DecodeInputFile(longs, DataType::kBool, {2}), "expects bool");
}

TEST(InputFileTest, NamesWrongShapesAndForeignFiles) {
  const std::string file = EncodeNpy(Tensor::Zeros(DataType::kFloat32, {2, 3}));
  EXPECT_ERROR(DecodeInputFile(file, DataType::kFloat32, {-1, 2}),
               "[2, 3], but the model expects [?, 2]");
  EXPECT_ERROR(DecodeInputFile("", DataType::kFloat32, {}), "empty");
  EXPECT_ERROR(DecodeInputFile("PK\x03\x04", DataType::kFloat32, {}), ".npz");
  EXPECT_ERROR(DecodeInputFile("1,2,3\n", DataType::kFloat32, {}), "not a .npy, PNG or JPEG");
}

// Red and green above blue and white.
std::string FourColours() {
  return *EncodePng(
      Make<uint8_t>(DataType::kUint8, {2, 2, 3}, {255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255}));
}

TEST(ImageTest, FillsEitherLayoutInTheRangeOfItsType) {
  ASSERT_OK_AND_ASSIGN(const Tensor last,
                       DecodeImage(FourColours(), DataType::kFloat32, {1, 2, 2, 3}));
  EXPECT_THAT(Values<float>(last), ElementsAre(1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1));
  ASSERT_OK_AND_ASSIGN(const Tensor first,
                       DecodeImage(FourColours(), DataType::kInt8, {-1, 3, -1, -1}));
  EXPECT_EQ(first.shape, (Shape{1, 3, 2, 2}));
  EXPECT_THAT(Values<int8_t>(first),
              ElementsAre(127, -128, -128, 127, -128, 127, -128, 127, -128, -128, 127, 127));
}

TEST(ImageTest, BlackAndWhiteSpanTheRangeOfEveryIntegerType) {
  const std::string png = *EncodePng(Make<uint8_t>(DataType::kUint8, {2, 2, 1}, {0, 0, 255, 255}));
  for (const auto& [type, black, white] : {std::tuple(DataType::kInt8, -128, 127),
                                           {DataType::kUint8, 0, 255},
                                           {DataType::kInt16, 0, 32767},
                                           {DataType::kUint16, 0, 65535},
                                           {DataType::kInt32, 0, 255},
                                           {DataType::kUint32, 0, 255},
                                           {DataType::kInt64, 0, 255},
                                           {DataType::kUint64, 0, 255},
                                           {DataType::kBool, 0, 1}}) {
    ASSERT_OK_AND_ASSIGN(const Tensor picture, DecodeImage(png, type, {2, 2, 1}));
    EXPECT_THAT(Values<double>(*Convert(picture, DataType::kFloat64)),
                ElementsAre(black, black, white, white))
        << Name(type);
    EXPECT_EQ(*EncodePng(picture), png) << Name(type);
  }
}

TEST(ImageTest, ShrinkingAveragesAndThenEachChannelIsNormalised) {
  ASSERT_OK_AND_ASSIGN(const Tensor pixel,
                       DecodeImage(FourColours(), DataType::kFloat32, {1, 1, 1, 3},
                                   {.mean = {0, 0.5, 1}, .deviation = {0.25}}));
  EXPECT_THAT(Values<float>(pixel), Pointwise(FloatNear(1e-3), {2.0F, 0.0F, -2.0F}));
}

TEST(ImageTest, NamesWhatDoesNotFit) {
  const std::string png = FourColours();
  EXPECT_ERROR(DecodeImage(png, DataType::kFloat32, {1, 10}), "cannot fill the shape [1, 10]");
  EXPECT_ERROR(DecodeImage(png.substr(0, 45), DataType::kFloat32, {2, 2, 3}), "damaged");
  EXPECT_ERROR(DecodeImage(png, DataType::kUint8, {2, 2, 3}, {.mean = {1}}), "only floats");
  EXPECT_ERROR(DecodeImage(png, DataType::kFloat32, {2, 2, 3}, {.mean = {1, 2}}), "3 channels");
}

// A grey JPEG, 32 wide and 16 high, whose top left 8 by 8 pixels are white.
std::string JpegWithOrientation(char orientation) {
  std::vector<uint8_t> pixels(size_t{32} * 16);
  for (size_t row = 0; row < 8; ++row) std::memset(&pixels[row * 32], 255, 8);
  std::string file;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  };
  stbi_write_jpg_to_func(append, &file, 32, 16, 1, pixels.data(), 100);
  return file.insert(2, "\xff\xe1\0\036Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                            orientation + "\0\0"s);
}

TEST(ImageTest, TurnsAPngUpright) {
  const std::string png =
      *EncodePng(Make<uint8_t>(DataType::kUint8, {2, 3, 1}, {1, 2, 3, 4, 5, 6}));
  // Little-endian, a quarter turn clockwise.
  const std::string chunk =
      "\0\0\0\032eXIfII*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
      "\xb7\x48\x11\x29"s;
  // After the header, and before the end.
  for (const size_t at : {size_t{33}, png.size() - 12}) {
    ASSERT_OK_AND_ASSIGN(const Tensor picture, DecodeImage(std::string(png).insert(at, chunk),
                                                           DataType::kUint8, {-1, -1, 1}));
    EXPECT_EQ(picture, Make<uint8_t>(DataType::kUint8, {3, 2, 1}, {4, 1, 5, 2, 6, 3}));
  }
}

TEST(ImageTest, TurnsAPhotographUpright) {
  // Where the Exif standard puts the first stored pixel, counting the corners in reading order.
  const std::vector<int> corner_of_orientation = {0, 1, 3, 2, 0, 1, 3, 2};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    ASSERT_OK_AND_ASSIGN(const Tensor picture, DecodeImage(JpegWithOrientation(orientation),
                                                           DataType::kUint8, {-1, -1, 1}));
    const int64_t width = orientation <= 4 ? 32 : 16;
    ASSERT_EQ(picture.shape, (Shape{512 / width, width, 1}));
    const std::vector<int64_t> corners = {0, width - 1, 512 - width, 511};
    EXPECT_GT(picture.bytes[corners[corner_of_orientation[orientation - 1]]], 250) << +orientation;
  }
}

}  // namespace
}  // namespace kiln
