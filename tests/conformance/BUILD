load("//bazel:kiln.bzl", "kiln_binary", "kiln_library", "kiln_test")

kiln_library(
    name = "suite",
    exclude = ["run_suites.cc"],
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/import/onnx",
        "//compiler/passes",
        "//executor",
    ],
)

kiln_binary(
    name = "run_suites",
    srcs = ["run_suites.cc"],
    deps = [":suite"],
)

kiln_test(
    name = "conformance_test",
    size = "large",
    deps = [":suite"],
)
