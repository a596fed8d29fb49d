#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

// Files too large to hold travel in pieces.
namespace kiln {

// Takes the next piece, which lasts only for the call. An error ends the transfer.
using ByteSink = std::function<absl::Status(std::string_view piece)>;

// Gives all its bytes to the sink, in order.
using ByteSource = std::function<absl::Status(const ByteSink&)>;

// `bytes` must outlive the result.
inline ByteSource SourceOf(std::string_view bytes) {
  return [bytes](const ByteSink& sink) { return sink(bytes); };
}

inline absl::Status Discard(std::string_view /*piece*/) { return absl::OkStatus(); }

inline ByteSink AppendingTo(std::string& bytes) {
  return [&bytes](std::string_view piece) {
    bytes.append(piece);
    return absl::OkStatus();
  };
}

}  // namespace kiln
