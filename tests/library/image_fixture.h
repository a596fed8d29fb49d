#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kiln/executor.hpp"
#include "tests/library/fixture.h"

namespace kiln {

using Rgb = std::array<double, 3>;

// Noise, in RGBA bytes.
struct Photo {
  Photo(int columns, int rows);

  Rgb At(int x, int y) const;
  // Bilinearly, at a point that is counted from the corner. Outside it is black.
  Rgb Sample(double x, double y) const;

  int width, height;
  std::vector<uint8_t> bytes;
};

// A model that shows what it has sampled from a frame's image, through the C API on OpenGL ES.
class ImageTest : public testing::Test {
 protected:
  static constexpr int kSide = 6;

  // It gives each of its pictures back negated.
  static Graph Mirrors(int pictures = 1, int64_t channels = 3);

  // With `borrows`, on the context of `app_`.
  void Open(bool borrows);
  GpuInfo Target() const;
  // The same format for each input. Loading proves the plan, and throws if that fails.
  void Load(const Graph& graph, const std::string& format, InferenceOptions options = {});
  // After a run.
  void ExpectPicture(const std::function<Rgb(int x, int y)>& expected, size_t output = 0) const;
  void ExpectShown(const kiln_frame& frame, const std::function<Rgb(int x, int y)>& expected);

  std::unique_ptr<App> app_;
  std::optional<sdk::Device> device_;
  std::optional<sdk::Model> model_;
  std::vector<std::vector<float>> pictures_;
};

// Matches a function that throws such an error.
inline auto Refuses(int32_t code, const std::string& cause) {
  return testing::Throws<sdk::Error>(
      testing::AllOf(testing::Property(&sdk::Error::code, code),
                     testing::Property(&sdk::Error::what, testing::HasSubstr(cause))));
}

}  // namespace kiln
