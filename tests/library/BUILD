load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_library", "kiln_test")

kiln_library(
    name = "fixture",
    exclude = ["image_fixture.*", "mock_egl.*"],
    testonly = True,
    copts = UNOPTIMISED,
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/lowering",
        "//executor",
        "//executor/cl",
        "//executor/gl",
        "//executor/vk",
        "//plan_format/support:testing",
    ],
)

kiln_test(
    name = "objects_test",
    srcs = ["borrowed_gl_test.cc", "c_api_test.cc", "formats_test.cc", "frames_test.cc", "signatures_test.cc", "vulkan_test.cc"],
    deps = [
        ":fixture",
        "//compiler/import/tflite:model_writer",
        "//compiler/tuning",
        "//executor/api",
        "//tests/service:models",
    ],
)

kiln_library(
    name = "image_fixture",
    srcs = ["image_fixture.cc"],
    hdrs = ["image_fixture.h"],
    testonly = True,
    copts = UNOPTIMISED,
    deps = [":fixture", "//compiler/proof", "//executor/api"],
)

kiln_test(
    name = "external_textures_test",
    srcs = ["external_textures_test.cc"],
    deps = [":image_fixture"],
)

# A program that links this gets it when it opens EGL.
cc_binary(
    name = "libEGL.so.1",
    srcs = ["mock_egl.cc", "mock_egl.h"],
    testonly = True,
    copts = ["-std=c++20", "-Wall", "-Wextra"] + UNOPTIMISED,
    linkopts = ["-Wl,-soname,libEGL.so.1"],
    linkshared = True,
)

kiln_test(
    name = "imports_test",
    srcs = ["imports_test.cc", "mock_egl.h", ":libEGL.so.1"],
    deps = [":image_fixture"],
)

# The same programs under Vulkan's validation layers.
sh_test(
    name = "validation_test",
    srcs = ["validate.sh"],
    args = ["$(location :objects_test)", "$(location //executor:executor_test)"],
    data = [":objects_test", "//executor:executor_test"],
)

kiln_test(
    name = "fork_test",
    srcs = ["fork_test.cc"],
    deps = [":fixture", "//client/api", "//client/api:headers", "//executor/api:boundary"],
)

kiln_test(
    name = "memory_test",
    srcs = ["memory_test.cc"],
    deps = [":fixture"],
)
