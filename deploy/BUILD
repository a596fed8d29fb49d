exports_files(["tuning/nvidia-h100.txt"])

filegroup(
    name = "profiles",
    srcs = glob(["profiles/*.json"]),
    visibility = ["//visibility:public"],
)
