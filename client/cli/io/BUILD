load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "permute",
    srcs = ["permute.cc"],
    hdrs = ["permute.h"],
    deps = ["//plan_format:tensor"],
)

kiln_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    deps = [
        ":permute",
        "//plan_format:tensor",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "image",
    srcs = [
        "exif.cc",
        "image.cc",
    ],
    hdrs = [
        "exif.h",
        "image.h",
    ],
    linkopts = ["-lstb"],
    deps = [
        ":permute",
        "//plan_format:tensor",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "input_file",
    srcs = ["input_file.cc"],
    hdrs = ["input_file.h"],
    deps = [
        ":image",
        ":npy",
        "//plan_format:tensor",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "io_test",
    size = "small",
    deps = [
        ":image",
        ":input_file",
        ":npy",
    ],
)
