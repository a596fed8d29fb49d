exports_files([
    "driver_leaks.txt",
    "exports.lds",
])
