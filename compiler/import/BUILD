load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "common",
    exclude = ["buckets.*", "import.*", "language_plan.*"],
    deps = ["//compiler/graph", "//compiler/lowering", "//compiler:options", "//plan_format/plan"],
)

kiln_library(
    name = "import",
    srcs = ["buckets.cc", "import.cc", "language_plan.cc"],
    hdrs = ["buckets.h", "import.h", "language_plan.h"],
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
