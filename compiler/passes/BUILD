load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "simplify",
    srcs = [
        "common_subexpressions.cc",
        "factor_weights.cc",
        "fold_affine.cc",
        "fold_pads.cc",
        "identities.cc",
        "io_formats.cc",
        "long_arithmetic.cc",
        "long_arithmetic.h",
        "merge_views.cc",
        "passes.h",
        "pools.cc",
        "rewrite.cc",
        "simplify.cc",
        "sink_reshapes.cc",
        "sink_transposes.cc",
        "views.cc",
        "views.h",
        "wide_concats.cc",
        "wide_types.cc",
    ],
    hdrs = [
        "io_formats.h",
        "rewrite.h",
        "simplify.h",
    ],
    deps = [
        "//compiler/graph",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
        "//compiler/lowering:quantization",
        "//plan_format:inference_options",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "simplify_test",
    srcs = [
        "factor_weights_test.cc",
        "simplify_test.cc",
        "wide_types_test.cc",
    ],
    deps = [
        ":simplify",
        "//compiler/graph:testing",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
    ],
)
