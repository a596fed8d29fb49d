load("//bazel:kiln.bzl", "kiln_binary", "kiln_library")

# The fuzzers link only under --config=fuzz; run them with `./dev fuzz`.
package(default_testonly = True)

kiln_binary(
    name = "plan_fuzzer",
    srcs = ["plan_fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [
        ":require",
        "//plan_format:gpu_info",
        "//plan_format:plan_file",
        "//plan_format:verifier",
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
            "//compiler/import/{0}:{0}_importer".format(format),
        ],
    )
    for format in ["onnx", "tflite"]
]

kiln_library(
    name = "fuzz_compiler",
    srcs = ["fuzz_compiler.cc"],
    hdrs = ["fuzz_compiler.h"],
    deps = [
        ":require",
        "//compiler",
        "//compiler/import",
        "//plan_format:plan_file",
    ],
)

kiln_library(
    name = "require",
    hdrs = ["require.h"],
)

kiln_binary(
    name = "write_seeds",
    srcs = [
        "tflite_seeds.cc",
        "tflite_seeds.h",
        "write_seeds.cc",
    ],
    deps = [
        "//compiler/graph",
        "//compiler/import/tflite:model_writer",
        "//compiler/import/tflite:tflite_importer",
        "//plan_format:plan_file",
        "//plan_format:sample_plan",
        "//plan_format/support:digest",
        "//plan_format/support:files",
        "//plan_format/support:status_macros",
    ],
)
