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
    name = "onnx",
    exclude = ["test_model.*", "testing.h"],
    deps = [
        ":proto",
        "//compiler/graph",
        "//compiler/import:common",
        "//compiler/lowering",
        "//compiler:options",
    ],
)

kiln_library(
    name = "test_model",
    srcs = ["test_model.cc"],
    hdrs = ["test_model.h"],
    testonly = True,
    deps = [":onnx", ":proto", "//compiler/graph", "//compiler:options"],
)

kiln_test(
    name = "onnx_test",
    helpers = ["testing.h"],
    deps = [":test_model", "//compiler/passes"],
)
