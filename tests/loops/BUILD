load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "loops_test",
    helpers = ["*.h"],
    deps = [
        "//compiler",
        "//compiler/import/onnx:test_model",
        "//compiler/import/tflite:model_writer",
        "//executor",
    ],
)
