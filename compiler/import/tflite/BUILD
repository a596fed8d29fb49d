load("//bazel:codegen.bzl", "cc_flatbuffer_library")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

cc_flatbuffer_library(
    name = "schema",
    src = "schema.fbs",
)

kiln_library(
    name = "tflite_importer",
    srcs = [
        "constants.cc",
        "constants.h",
        "lowering.cc",
        "lowering.h",
        "model.cc",
        "model.h",
        "operator.cc",
        "operator.h",
        "ops_control.cc",
        "ops_dense.cc",
        "ops_elementwise.cc",
        "ops_image.cc",
        "ops_indexing.cc",
        "ops_recurrent.cc",
        "ops_reduction.cc",
        "ops_shape.cc",
        "resources.cc",
        "resources.h",
        "selection.cc",
        "selection.h",
        "sparse.cc",
        "sparse.h",
        "tensor_values.cc",
        "tensor_values.h",
        "tflite_importer.cc",
        "windows.h",
    ],
    hdrs = ["tflite_importer.h"],
    deps = [
        ":schema",
        "//compiler:options",
        "//compiler/graph",
        "//compiler/import:input_shapes",
        "//compiler/import:model_file",
        "//compiler/import:unsupported",
        "//compiler/lowering:image",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
        "//compiler/lowering:quantization",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "model_writer",
    testonly = True,
    srcs = ["model_writer.cc"],
    hdrs = ["model_writer.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":schema",
        "//plan_format:tensor",
    ],
)

kiln_test(
    name = "tflite_importer_test",
    srcs = [
        "arithmetic_ops_test.cc",
        "control_ops_test.cc",
        "movement_ops_test.cc",
        "testing.h",
        "tflite_importer_test.cc",
    ],
    deps = [
        ":model_writer",
        ":tflite_importer",
        "//compiler/graph",
        "//plan_format/support:half",
    ],
)
