load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "movement",
    srcs = ["movement.cc"],
    hdrs = ["movement.h"],
    deps = ["//compiler/graph"],
)

kiln_library(
    name = "math",
    srcs = ["math.cc"],
    hdrs = ["math.h"],
    deps = [
        ":movement",
        "//compiler/graph",
    ],
)

kiln_library(
    name = "image",
    srcs = [
        "image_resize.cc",
        "image_sample.cc",
        "image_windows.cc",
    ],
    hdrs = ["image.h"],
    deps = [
        ":math",
        ":movement",
        "//compiler/graph",
    ],
)

kiln_library(
    name = "quantization",
    srcs = ["quantization.cc"],
    hdrs = ["quantization.h"],
    deps = [
        ":math",
        "//compiler/graph",
    ],
)

kiln_test(
    name = "math_and_movement_test",
    srcs = [
        "math_test.cc",
        "movement_test.cc",
    ],
    deps = [
        ":math",
        ":movement",
        "//compiler/graph:testing",
    ],
)

kiln_test(
    name = "image_test",
    deps = [
        ":image",
        ":quantization",
        "//compiler/graph:testing",
    ],
)
