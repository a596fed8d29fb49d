# The dependency rule of docs/architecture.md: each group lists who may link a folder.

package_group(
    name = "compiler_users",
    packages = ["//client/cli/...", "//compiler/...", "//server/...", "//tests/..."],
)

package_group(
    name = "executor_users",
    packages = ["//client/...", "//executor/...", "//tests/..."],
)

package_group(
    name = "client_users",
    packages = ["//client/...", "//tests/..."],
)

package_group(
    name = "server_users",
    packages = ["//server/...", "//tests/..."],
)

package_group(
    name = "disk_users",
    packages = ["//client/...", "//executor/...", "//plan_format/...", "//server/...", "//tests/..."],
)
