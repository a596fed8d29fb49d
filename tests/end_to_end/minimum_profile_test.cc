// Plans for the least capable device, on drivers that forgive nothing.

#include "tests/end_to_end/models.h"
#include "tests/end_to_end/programs.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

class MinimumProfileTest : public ProgramTest {
 protected:
  // Runs each model's plan at both precisions and in buffers and textures, with `environment`
  // before the command.
  void RunPlans(
      const std::string& profile, const std::string& environment,
      const std::function<void()>& after_each = [] {}) {
    for (const auto& [model, input] : {std::pair(ConvolutionalModel(), kConvolutionalInput),
                                       std::pair(WideModel(), kWideInput)}) {
      WriteModel(model, input);
      for (const auto& [precision, tolerance] : {std::pair("f32", 1e-4),
                                                 {"f16", 2e-2},
                                                 {"f32 --storage texture", 1e-4},
                                                 {"f16 --storage texture", 2e-2}}) {
        Succeed("kiln compile model.tflite -o a.kplan --gpu " + profile + " --precision " +
                precision);
        RunAndCompare(environment + "kiln run a.kplan", tolerance);
        after_each();
      }
    }
  }
};

TEST_F(MinimumProfileTest, RunsUnderStrictOpenGlEs31) {
  const std::string strict =
      "MESA_GLES_VERSION_OVERRIDE=3.1 MESA_EXTENSION_OVERRIDE=-GL_ARB_ES3_2_compatibility "
      "__EGL_VENDOR_LIBRARY_FILENAMES=/usr/share/glvnd/egl_vendor.d/50_mesa.json ";
  ASSERT_THAT(Succeed(strict + "kiln info --backend gl"), HasSubstr("OpenGL ES 3.1"));
  RunPlans("minimum", strict);
}

TEST_F(MinimumProfileTest, RunsOnVulkan) { RunPlans("minimum-vk", ""); }

TEST_F(MinimumProfileTest, LeavesOclgrindsLogEmpty) {
  // Oclgrind exits with 0 whatever it finds.
  const std::string oclgrind =
      "OCL_ICD_VENDORS=/usr/lib/oclgrind/liboclgrind-rt-icd.so OCLGRIND_LOG=oclgrind.log "
      "OCLGRIND_MAX_WGSIZE=128 OCLGRIND_LOCAL_MEM_SIZE=16384 OCLGRIND_DATA_RACES=1 ";
  ASSERT_THAT(Succeed(oclgrind + "kiln info --backend cl"), HasSubstr("Oclgrind"));
  RunPlans("minimum-cl", oclgrind, [&] { EXPECT_EQ(Read("oclgrind.log"), ""); });
}

}  // namespace
}  // namespace kiln
