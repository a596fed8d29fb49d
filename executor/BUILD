load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//executor:__subpackages__"])

kiln_library(
    name = "executor",
    srcs = [
        "checked_load.cc",
        "device.cc",
        "kernel_check.cc",
        "kernel_check.h",
    ],
    hdrs = [
        "checked_load.h",
        "device.h",
        "model.h",
        "tensor_object.h",
    ],
    visibility = ["//:executor_users"],
    deps = [
        ":backend",
        ":device_choice",
        ":loaded_model",
        "//executor/cl",
        "//executor/gl",
        "//plan_format:plan",
        "//plan_format:verifier",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = [
        "backend.h",
        "model.h",
        "tensor_object.h",
    ],
    deps = [
        ":program_cache",
        "//plan_format:companions",
        "//plan_format:load_errors",
        "//plan_format:plan",
    ],
)

kiln_library(
    name = "device_choice",
    srcs = ["device_choice.cc"],
    hdrs = ["device_choice.h"],
    deps = ["//plan_format:gpu_info"],
)

kiln_library(
    name = "driver_library",
    srcs = ["driver_library.cc"],
    hdrs = ["driver_library.h"],
    linkopts = ["-ldl"],
)

kiln_library(
    name = "loaded_model",
    srcs = [
        "buffer_contents.cc",
        "buffer_contents.h",
        "io_port.cc",
        "io_port.h",
        "loaded_model.cc",
        "run_queue.cc",
        "run_queue.h",
    ],
    hdrs = ["loaded_model.h"],
    deps = [
        ":backend",
        "//plan_format:io_format",
        "//plan_format:plan",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "program_cache",
    srcs = ["program_cache.cc"],
    hdrs = ["program_cache.h"],
    deps = [
        "//plan_format:gpu_info",
        "//plan_format/support:cache_folder",
        "//plan_format/support:digest",
        "//plan_format/support:files",
    ],
)

kiln_test(
    name = "executor_test",
    srcs = [
        "device_test.cc",
        "driver_fault_test.cc",
        "model_test.cc",
        "program_cache_test.cc",
        "run_test.cc",
        "test_support.h",
    ],
    deps = [
        ":device_choice",
        ":executor",
        ":loaded_model",
        ":program_cache",
        "//executor/cl",
        "//executor/cl:api",
        "//executor/gl",
        "//executor/gl:api",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
