#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "plan_format/support/status_macros.h"

namespace kiln {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches an error whose message contains `text`.
inline testing::Matcher<const absl::Status&> IsErrorWith(const std::string& text) {
  return testing::ResultOf([](const absl::Status& status) { return std::string(status.message()); },
                           testing::HasSubstr(text));
}

}  // namespace kiln

#define ASSERT_OK(expression) ASSERT_EQ(::kiln::StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::kiln::StatusOf(expression), absl::OkStatus())
#define EXPECT_ERROR(expression, text) \
  EXPECT_THAT(::kiln::StatusOf(expression), ::kiln::IsErrorWith(text))
#define ASSERT_OK_AND_ASSIGN(target, expression)         \
  auto KILN_JOIN(kiln_result_, __LINE__) = (expression); \
  ASSERT_OK(KILN_JOIN(kiln_result_, __LINE__));          \
  target = *std::move(KILN_JOIN(kiln_result_, __LINE__))
