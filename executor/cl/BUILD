load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//executor:__subpackages__"])

kiln_library(
    name = "cl",
    srcs = [
        "api.cc",
        "api.h",
        "devices.cc",
        "executable.cc",
        "executable.h",
        "programs.cc",
        "programs.h",
    ],
    hdrs = ["devices.h"],
    linkopts = ["-pthread"],
    deps = [
        "//executor:backend",
        "//executor:driver_library",
        "//executor:program_cache",
        "//plan_format:plan",
        "//plan_format/support:status_macros",
    ],
)
