load("//bazel:codegen.bzl", "cc_flatbuffer_library")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

cc_flatbuffer_library(
    name = "schema",
    src = "schema.fbs",
)

cc_flatbuffer_library(
    name = "metadata",
    src = "metadata.fbs",
)

kiln_library(
    name = "tflite",
    exclude = ["model_writer.*", "testing.h"],
    deps = [
        ":metadata",
        ":schema",
        "//compiler/graph",
        "//compiler/import:common",
        "//compiler/lowering",
        "//compiler:options",
    ],
)

kiln_library(
    name = "model_writer",
    srcs = ["model_writer.cc"],
    hdrs = ["model_writer.h"],
    testonly = True,
    visibility = ["//visibility:public"],
    deps = [":schema", "//plan_format/plan"],
)

kiln_test(
    name = "tflite_test",
    helpers = ["testing.h"],
    deps = [":model_writer", ":tflite"],
)
