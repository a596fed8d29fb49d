#include "compiler/assemble/image_planner.h"

#include <gtest/gtest.h>

#include <random>

namespace kiln {
namespace {

Buffer Texture(uint32_t width, uint64_t height, DataType channel = DataType::kFloat32) {
  return {BufferRole::kArena, width * height * 4 * SizeOf(channel), StorageType::kTexture, channel,
          width};
}

TEST(ImagePlannerTest, ALineOfLayersNeedsTwoTextures) {
  std::vector<ImageUse> uses;
  for (int step = 0; step < 10; ++step) uses.push_back({Texture(64 - step, 30), step, step + 1});
  EXPECT_EQ(PlanImages(uses, kLargestBuffer).images,
            (std::vector{Texture(64, 30), Texture(63, 30)}));
}

TEST(ImagePlannerTest, AWideAndATallTextureStayApart) {
  const std::vector<ImageUse> uses = {{Texture(100, 2), 0, 0}, {Texture(2, 100), 1, 1}};
  EXPECT_EQ(PlanImages(uses, kLargestBuffer).images.size(), 2);
}

TEST(ImagePlannerTest, EveryUseGetsALargeEnoughImageToItself) {
  constexpr uint64_t kLargestBytes = 20 * 20 * 16;
  std::mt19937 random(1);
  std::vector<ImageUse> uses;
  for (int i = 0; i < 300; ++i) {
    const auto first = static_cast<int>(random() % 100);
    const DataType channel = random() % 2 == 0 ? DataType::kFloat32 : DataType::kFloat16;
    const uint32_t width = 1 + random() % 30;
    uses.push_back({Texture(width, 1 + random() % 13, channel), first, first + i % 9});
  }
  const ImageLayout layout = PlanImages(uses, kLargestBytes);
  EXPECT_LT(layout.images.size(), uses.size() / 4);
  for (size_t i = 0; i < uses.size(); ++i) {
    const Buffer& image = layout.images[layout.image_of[i]];
    EXPECT_TRUE(image.width >= uses[i].image.width && image.height() >= uses[i].image.height());
    EXPECT_TRUE(image.channel == uses[i].image.channel && image.size <= kLargestBytes);
    for (size_t j = 0; j < i; ++j) {
      const bool overlap = uses[i].first <= uses[j].last && uses[j].first <= uses[i].last;
      EXPECT_FALSE(overlap && layout.image_of[i] == layout.image_of[j]);
    }
  }
}

}  // namespace
}  // namespace kiln
