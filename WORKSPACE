workspace(name = "kiln")

# Bazel's built-in WORKSPACE suffix would download these; defining them first wins.
local_repository(name = "rules_cc", path = "bazel/stubs/rules_cc")
local_repository(name = "rules_java", path = "bazel/stubs/rules_java")
local_repository(name = "rules_python", path = "bazel/stubs/rules_python")
local_repository(name = "bazel_skylib", path = "bazel/stubs/bazel_skylib")
local_repository(name = "remote_coverage_tools", path = "bazel/stubs/remote_coverage_tools")

load("//bazel:dependencies.bzl", "kiln_dependencies")

kiln_dependencies()
