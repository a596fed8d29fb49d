load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "random_graph",
    testonly = True,
    srcs = [
        "draft.cc",
        "draft.h",
        "motif_steps.cc",
        "primitive_steps.cc",
        "random.h",
        "random_graph.cc",
        "reference.cc",
        "scalar_steps.cc",
        "steps.h",
    ],
    hdrs = [
        "random_graph.h",
        "reference.h",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//compiler/graph",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
        "//plan_format:tensor",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "simplify_test",
    deps = [
        ":random_graph",
        "//compiler/passes:simplify",
    ],
)

kiln_test(
    name = "device_test",
    size = "large",
    deps = [
        ":random_graph",
        "//compiler",
        "//executor",
        "//plan_format:plan_file",
    ],
)

kiln_test(
    name = "proof_test",
    size = "large",
    deps = [
        ":random_graph",
        "//compiler",
        "//compiler/graph:testing",
        "//compiler/lowering:math",
        "//compiler/proof",
        "//executor",
        "//plan_format:plan_file",
    ],
)
