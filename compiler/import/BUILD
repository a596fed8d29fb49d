load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "model_file",
    hdrs = ["model_file.h"],
    deps = ["//plan_format:tensor"],
)

kiln_library(
    name = "input_shapes",
    srcs = ["input_shapes.cc"],
    hdrs = ["input_shapes.h"],
    deps = [
        ":model_file",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "unsupported",
    srcs = ["unsupported.cc"],
    hdrs = ["unsupported.h"],
)

kiln_library(
    name = "import",
    srcs = ["import.cc"],
    hdrs = ["import.h"],
    deps = [
        ":model_file",
        "//compiler:options",
        "//compiler/graph",
        "//compiler/import/onnx:onnx_importer",
        "//compiler/import/tflite:tflite_importer",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "import_test",
    data = ["//docs:operators.md"],
    deps = [
        ":import",
        ":input_shapes",
        ":unsupported",
        "//compiler/graph",
        "//compiler/import/onnx:onnx_importer",
        "//compiler/import/tflite:model_writer",
        "//compiler/import/tflite:tflite_importer",
    ],
)
