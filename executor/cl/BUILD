load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//executor:__subpackages__"])

kiln_library(
    name = "api",
    srcs = ["api.cc"],
    hdrs = ["api.h"],
    visibility = [
        "//executor:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//executor:driver_library",
        "//plan_format:load_errors",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "cl",
    srcs = [
        "connection.h",
        "devices.cc",
        "executable.cc",
        "executable.h",
        "memory_object.cc",
        "memory_object.h",
        "programs.cc",
        "programs.h",
    ],
    hdrs = ["devices.h"],
    linkopts = ["-pthread"],
    deps = [
        ":api",
        "//executor:backend",
        "//executor:program_cache",
        "//plan_format:plan",
        "//plan_format/support:status_macros",
    ],
)
