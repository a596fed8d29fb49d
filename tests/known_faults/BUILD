load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "on_device",
    hdrs = ["on_device.h"],
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//compiler",
        "//compiler/import/onnx:test_model",
        "//executor",
    ],
)

kiln_test(
    name = "known_faults_test",
    deps = [":on_device", "//compiler/import/tflite:model_writer"],
)
