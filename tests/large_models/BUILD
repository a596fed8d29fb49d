load("//bazel:kiln.bzl", "kiln_test")

# A program of its own, since it replaces operator new.
kiln_test(
    name = "large_models_test",
    deps = [
        "//compiler",
        "//compiler/import/onnx:test_model",
        "//compiler/import/tflite:model_writer",
        "//compiler/tuning",
    ],
)
