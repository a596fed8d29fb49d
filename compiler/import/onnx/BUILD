load("//bazel:codegen.bzl", "protoc_command")
load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

genrule(
    name = "proto_gen",
    srcs = ["onnx.proto"],
    outs = [
        "onnx.pb.cc",
        "onnx.pb.h",
    ],
    cmd = protoc_command(
        "onnx.proto",
        ["cpp"],
    ),
    tools = ["@sys//:bin/protoc"],
)

cc_library(
    name = "proto",
    srcs = ["onnx.pb.cc"],
    hdrs = ["onnx.pb.h"],
    copts = ["-std=c++20"],
    deps = ["@sys//:protobuf"],
)

kiln_library(
    name = "tensors",
    srcs = ["tensors.cc"],
    hdrs = ["tensors.h"],
    deps = [
        ":proto",
        "//compiler/graph",
        "//plan_format:tensor",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "call",
    srcs = [
        "call.cc",
        "value.cc",
    ],
    hdrs = [
        "call.h",
        "value.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":proto",
        ":tensors",
        "//compiler/graph",
        "//compiler/lowering:math",
    ],
)

kiln_library(
    name = "operators",
    srcs = glob(["ops_*.cc"]) + [
        "activations.h",
        "convolution.h",
        "layout.cc",
        "layout.h",
        "operators.cc",
    ],
    hdrs = ["operators.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":call",
        "//compiler/graph",
        "//compiler/lowering:image",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
        "//compiler/lowering:quantization",
    ],
)

kiln_library(
    name = "onnx_importer",
    srcs = [
        "external_data.cc",
        "external_data.h",
        "graph_lowering.cc",
        "graph_lowering.h",
        "onnx_importer.cc",
        "schedule.cc",
        "schedule.h",
        "scope.cc",
        "scope.h",
    ],
    hdrs = ["onnx_importer.h"],
    deps = [
        ":call",
        ":operators",
        ":proto",
        ":tensors",
        "//compiler:options",
        "//compiler/graph",
        "//compiler/import:input_shapes",
        "//compiler/import:model_file",
        "//compiler/import:unsupported",
        "//compiler/lowering:math",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "test_model",
    testonly = True,
    srcs = ["test_model.cc"],
    hdrs = ["test_model.h"],
    deps = [
        ":onnx_importer",
        ":proto",
        "//compiler:options",
        "//compiler/graph",
        "//compiler/passes:simplify",
    ],
)

kiln_test(
    name = "onnx_importer_test",
    srcs = ["onnx_importer_test.cc"],
    deps = [
        ":onnx_importer",
        ":proto",
        ":test_model",
        "//compiler:options",
        "//compiler/graph",
        "//compiler/passes:simplify",
    ],
)
