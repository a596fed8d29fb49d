load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "known_faults_test",
    srcs = glob(["*_test.cc"]) + ["on_device.h"],
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/import",
        "//compiler/import/onnx:test_model",
        "//compiler/import/tflite:model_writer",
        "//compiler/lowering:image",
        "//compiler/lowering:math",
        "//compiler/lowering:movement",
        "//executor",
        "//plan_format:plan_file",
    ],
)
