"""What a WORKSPACE needs to build Kiln, be it Kiln's own or that of a project which uses it."""

load("//bazel:system_libs.bzl", "system_libs")

def kiln_dependencies():
    """Declares @sys: the distribution's libraries and code generators."""
    system_libs(
        name = "sys",
        libs = {
            "absl": ["absl_statusor", "absl_strings", "absl_str_format", "absl_cleanup", "absl_time", "absl_flat_hash_map", "absl_flat_hash_set"],
            "crypto": ["libcrypto"],
            "curl": ["libcurl"],
            "flatbuffers": ["flatbuffers"],
            "glslang": ["spirv", "glslang"],
            "grpc": ["grpc++", "protobuf"],
            "gtest_main": ["gtest_main", "gmock"],
            "microhttpd": ["libmicrohttpd"],
            "postgres": ["libpq"],
            "protobuf": ["protobuf"],
            "sodium": ["libsodium"],
            "sqlite": ["sqlite3"],
            "zstd": ["libzstd"],
        },
        tools = ["flatc", "protoc"],
    )
