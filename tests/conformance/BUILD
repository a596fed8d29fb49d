load("//bazel:kiln.bzl", "kiln_binary", "kiln_library", "kiln_test")

kiln_library(
    name = "suite",
    srcs = [
        "engine.cc",
        "suite.cc",
        "test_case.cc",
        "test_case.h",
    ],
    hdrs = [
        "engine.h",
        "suite.h",
    ],
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/import/onnx:onnx_importer",
        "//compiler/import/onnx:proto",
        "//compiler/import/onnx:tensors",
        "//compiler/passes:simplify",
        "//executor",
        "//plan_format:plan_file",
        "//plan_format/support:files",
        "//plan_format/support:status_macros",
    ],
)

kiln_binary(
    name = "run_suites",
    srcs = ["run_suites.cc"],
    deps = [
        ":suite",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "conformance_test",
    size = "large",
    deps = [":suite"],
)
