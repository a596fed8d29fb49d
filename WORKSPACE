workspace(name = "kiln")

# Bazel's built-in WORKSPACE suffix would download these; defining them first wins.
local_repository(name = "rules_cc", path = "bazel/stubs/rules_cc")
local_repository(name = "rules_java", path = "bazel/stubs/rules_java")
local_repository(name = "rules_python", path = "bazel/stubs/rules_python")
local_repository(name = "bazel_skylib", path = "bazel/stubs/bazel_skylib")
local_repository(name = "remote_coverage_tools", path = "bazel/stubs/remote_coverage_tools")

load("//bazel:system_libs.bzl", "system_libs")

system_libs(
    name = "sys",
    libs = {
        "absl": ["absl_statusor", "absl_strings", "absl_str_format", "absl_cleanup", "absl_time", "absl_flat_hash_map", "absl_flat_hash_set"],
        "crypto": ["libcrypto"],
        "flatbuffers": ["flatbuffers"],
        "grpc": ["grpc++", "protobuf"],
        "gtest_main": ["gtest_main", "gmock"],
        "protobuf": ["protobuf"],
        "sqlite": ["sqlite3"],
        "zstd": ["libzstd"],
    },
    tools = ["flatc", "grpc_cpp_plugin", "protoc"],
)
