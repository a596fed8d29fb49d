// Writes the listings into the folder that it is given, for `./dev kernels` to compare.
#include <filesystem>
#include <iostream>
#include <span>

#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "tests/kernels/listings.h"

namespace kiln {
namespace {

absl::Status WriteListings(std::span<char*> arguments) {
  if (arguments.size() != 2) return absl::InvalidArgumentError("usage: write_listings FOLDER");
  KILN_ASSIGN_OR_RETURN(const auto listings, ListKernels());
  for (const auto& [name, text] : listings) {
    KILN_RETURN_IF_ERROR(
        WriteFileAtomically(std::filesystem::path(arguments[1]) / name, text, Sync::kNo));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  const absl::Status status = kiln::WriteListings({argv, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
