load("//bazel:codegen.bzl", "cc_flatbuffer_library")
load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

cc_flatbuffer_library(
    name = "schema",
    src = "plan.fbs",
)

cc_flatbuffer_library(
    name = "companions_schema",
    src = "companions.fbs",
)

kiln_library(
    name = "tensor",
    srcs = ["tensor.cc"],
    hdrs = ["tensor.h"],
    copts = VECTORISE,
    deps = ["//plan_format/support:half"],
)

kiln_library(
    name = "gpu_info",
    srcs = [
        "gpu_info.cc",
        "gpu_info_table.cc",
    ],
    hdrs = [
        "flat_file.h",
        "gpu_info.h",
        "gpu_info_table.h",
    ],
    deps = [
        ":schema",
        "//plan_format/support:digest",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "gpu_info_json",
    srcs = ["gpu_info_json.cc"],
    hdrs = ["gpu_info_json.h"],
    deps = [
        ":gpu_info",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "plan",
    srcs = [
        "objects.cc",
        "plan.cc",
    ],
    hdrs = [
        "bindings.h",
        "objects.h",
        "plan.h",
    ],
    deps = [
        ":gpu_info",
        ":tensor",
        "//plan_format/support:digest",
        "//plan_format/support:names",
    ],
)

kiln_library(
    name = "io_format",
    srcs = ["io_format.cc"],
    hdrs = ["io_format.h"],
    deps = [":plan"],
)

kiln_library(
    name = "inference_options",
    srcs = ["inference_options.cc"],
    hdrs = ["inference_options.h"],
    deps = [":io_format"],
)

kiln_library(
    name = "load_errors",
    srcs = ["load_errors.cc"],
    hdrs = ["load_errors.h"],
)

kiln_library(
    name = "verifier",
    srcs = ["verifier.cc"],
    hdrs = ["verifier.h"],
    deps = [
        ":plan",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "plan_file",
    srcs = [
        "plan_file.cc",
        "plan_table.cc",
        "plan_table.h",
    ],
    hdrs = ["plan_file.h"],
    deps = [
        ":gpu_info",
        ":plan",
        ":schema",
        ":verifier",
        "//plan_format/support:digest",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "companions",
    srcs = [
        "binaries.cc",
        "expected_output.cc",
        "expected_output_table.cc",
        "expected_output_table.h",
        "kernel_check.cc",
        "self_check.cc",
    ],
    hdrs = [
        "binaries.h",
        "expected_output.h",
        "kernel_check.h",
        "seeded_values.h",
        "self_check.h",
    ],
    deps = [
        ":companions_schema",
        ":gpu_info",
        ":plan",
    ],
)

kiln_library(
    name = "sample_plan",
    testonly = True,
    srcs = ["sample_plan.cc"],
    hdrs = ["sample_plan.h"],
    deps = [":plan"],
)

kiln_test(
    name = "plan_format_test",
    srcs = [
        "companions_test.cc",
        "gpu_info_test.cc",
        "options_test.cc",
        "plan_file_test.cc",
        "tensor_test.cc",
        "verifier_test.cc",
    ],
    deps = [
        ":companions",
        ":gpu_info",
        ":gpu_info_json",
        ":inference_options",
        ":load_errors",
        ":plan_file",
        ":sample_plan",
        ":tensor",
        ":verifier",
        "//plan_format/support:half",
    ],
)
