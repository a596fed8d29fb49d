#include "executor/gl/stopwatch.h"

#include <chrono>

namespace kiln::gl {
namespace {

// A driver may offer the extension with a counter of no bits.
bool HasTimestamps() {
  if (!HasExtension("GL_EXT_disjoint_timer_query")) return false;
  GLint bits = 0;
  api().glGetQueryivEXT(GL_TIMESTAMP_EXT, GL_QUERY_COUNTER_BITS_EXT, &bits);
  return TakeErrors("query the timer").ok() && bits > 0;
}

}  // namespace

Stopwatch::Stopwatch() : has_timers_(HasTimestamps()) {}

Stopwatch::~Stopwatch() {
  api().glDeleteQueries(static_cast<GLsizei>(queries_.size()), queries_.data());
}

void Stopwatch::Mark() {
  if (has_timers_) {
    api().glGenQueries(1, &queries_.emplace_back());
    api().glQueryCounterEXT(queries_.back(), GL_TIMESTAMP_EXT);
  } else {
    api().glFinish();
    host_marks_.push_back(absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()));
  }
}

std::vector<absl::Duration> Stopwatch::Read() const {
  std::vector<absl::Duration> marks = host_marks_;
  for (const GLuint query : queries_) {
    GLuint64 nanoseconds = 0;
    api().glGetQueryObjectui64vEXT(query, GL_QUERY_RESULT, &nanoseconds);
    marks.push_back(absl::Nanoseconds(nanoseconds));
  }
  return marks;
}

}  // namespace kiln::gl
