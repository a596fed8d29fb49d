load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//executor:__subpackages__"])

kiln_library(
    name = "gl",
    srcs = [
        "api.cc",
        "api.h",
        "context_thread.cc",
        "context_thread.h",
        "devices.cc",
        "executable.cc",
        "executable.h",
        "programs.cc",
        "programs.h",
        "stopwatch.cc",
        "stopwatch.h",
    ],
    hdrs = ["devices.h"],
    linkopts = ["-pthread"],
    deps = [
        ":dispatches",
        "//executor:backend",
        "//executor:driver_library",
        "//executor:program_cache",
        "//plan_format:plan",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "dispatches",
    srcs = ["dispatches.cc"],
    hdrs = ["dispatches.h"],
    deps = [
        "//executor:backend",
        "//plan_format:plan",
    ],
)

kiln_test(
    name = "dispatches_test",
    deps = [":dispatches"],
)
