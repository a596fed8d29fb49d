load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "proof",
    srcs = [
        "check_inputs.cc",
        "check_inputs.h",
        "element_sampler.cc",
        "element_sampler.h",
        "integer_range.cc",
        "integer_range.h",
        "kernel_check.cc",
        "layouts.cc",
        "layouts.h",
        "model_check.cc",
        "sensitivity.cc",
        "sensitivity.h",
        "work.cc",
    ],
    hdrs = [
        "kernel_check.h",
        "model_check.h",
        "work.h",
    ],
    deps = [
        "//compiler/graph",
        "//compiler/kernels",
        "//compiler/passes:simplify",
        "//plan_format:companions",
        "//plan_format/support:half",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "model_check_test",
    deps = [
        ":proof",
        "//compiler/graph:testing",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
    ],
)
