load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_binary", "kiln_library")

# The fuzzers link only under --config=fuzz; run them with `./dev fuzz`.
kiln_binary(
    name = "plan_fuzzer",
    srcs = ["plan_fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":require", "//plan_format/plan"],
)

kiln_library(
    name = "fuzz_compiler",
    srcs = ["fuzz_compiler.cc"],
    hdrs = ["fuzz_compiler.h"],
    deps = [":require", "//compiler", "//compiler/import"],
)

kiln_library(
    name = "require",
    hdrs = ["require.h"],
)

kiln_binary(
    name = "write_seeds",
    srcs = ["tflite_seeds.cc", "tflite_seeds.h", "write_seeds.cc"],
    testonly = True,
    copts = UNOPTIMISED,
    deps = [
        "//compiler/import/tflite",
        "//compiler/import/tflite:model_writer",
        "//plan_format/plan:sample_plan",
        "//plan_format/support:disk",
    ],
)

[
    kiln_binary(
        name = format + "_fuzzer",
        srcs = [format + "_fuzzer.cc"],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [
            ":fuzz_compiler",
            "//compiler/import/" + format,
        ],
    )
    for format in ["onnx", "tflite"]
]
