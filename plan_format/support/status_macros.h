#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define KILN_RETURN_IF_ERROR(expression)                                                \
  do {                                                                                  \
    if (absl::Status kiln_status = (expression); !kiln_status.ok()) return kiln_status; \
  } while (false)

#define KILN_JOIN_TOKENS(a, b) a##b
#define KILN_JOIN(a, b) KILN_JOIN_TOKENS(a, b)

// KILN_ASSIGN_OR_RETURN(int size, Measure()) declares or assigns, or returns the error.
#define KILN_ASSIGN_OR_RETURN(target, expression)                                                 \
  auto KILN_JOIN(kiln_result_, __LINE__) = (expression);                                          \
  if (!KILN_JOIN(kiln_result_, __LINE__).ok()) return KILN_JOIN(kiln_result_, __LINE__).status(); \
  target = *std::move(KILN_JOIN(kiln_result_, __LINE__))

namespace kiln {

// The same status, with "context: " in front of an error's message.
inline absl::Status Annotate(const absl::Status& status, const std::string& context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& value) { annotated.SetPayload(type, value); });
  return annotated;
}

}  // namespace kiln
