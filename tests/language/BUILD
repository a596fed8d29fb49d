load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "tiny_models",
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//compiler/import/onnx:test_model", "//compiler/import/tflite:model_writer"],
)

kiln_test(
    name = "language_test",
    size = "large",
    deps = [":tiny_models", "//compiler", "//compiler/import", "//executor"],
)
