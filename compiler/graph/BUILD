load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "graph",
    srcs = [
        "builder.cc",
        "builder_checks.cc",
        "builder_compute.cc",
        "builder_views.cc",
        "evaluate.h",
        "evaluate_map.cc",
        "evaluate_reductions.cc",
        "evaluate_views.cc",
        "gradient.cc",
        "graph.cc",
        "interpreter.cc",
        "limits.cc",
        "ranges.cc",
        "rows.h",
        "scalar_op.cc",
        "windows.h",
    ],
    hdrs = [
        "builder.h",
        "byte_weights.h",
        "gradient.h",
        "graph.h",
        "interpreter.h",
        "limits.h",
        "ranges.h",
        "scalar_op.h",
        "span.h",
    ],
    # The interpreter's inner loops have lengths that -O2 alone will not vectorise.
    copts = ["-ftree-vectorize"],
    deps = [
        "//plan_format:tensor",
        "//plan_format/support:half",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [":graph"],
)

kiln_test(
    name = "graph_test",
    srcs = [
        "builder_test.cc",
        "interpreter_test.cc",
    ],
    deps = [
        ":graph",
        ":testing",
    ],
)
