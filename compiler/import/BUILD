load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "common",
    exclude = ["import.*"],
    deps = ["//compiler/graph", "//compiler/lowering", "//plan_format/plan"],
)

kiln_library(
    name = "import",
    srcs = ["import.cc"],
    hdrs = ["import.h"],
    deps = [
        ":common",
        "//compiler/graph",
        "//compiler/import/onnx",
        "//compiler/import/tflite",
        "//compiler:options",
    ],
)

kiln_test(
    name = "import_test",
    data = ["//docs:operators.md"],
    deps = [":import", "//compiler/import/tflite:model_writer"],
)
