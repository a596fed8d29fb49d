load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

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
    name = "gl",
    srcs = [
        "borrowed_context.cc",
        "borrowed_context.h",
        "context_access.cc",
        "context_access.h",
        "context_thread.cc",
        "context_thread.h",
        "devices.cc",
        "executable.cc",
        "executable.h",
        "memory_objects.cc",
        "memory_objects.h",
        "programs.cc",
        "programs.h",
        "saved_state.cc",
        "saved_state.h",
        "stopwatch.cc",
        "stopwatch.h",
    ],
    hdrs = ["devices.h"],
    linkopts = ["-pthread"],
    deps = [
        ":api",
        ":dispatches",
        "//executor:backend",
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
