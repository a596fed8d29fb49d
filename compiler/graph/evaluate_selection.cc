// The primitives that search and choose.
#include <algorithm>
#include <vector>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

float AreaOf(const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); }

float OverlapOf(const float* a, const float* b) {
  const auto common = [&](int axis) {
    return Larger(Smaller(a[axis + 2], b[axis + 2]) - Larger(a[axis], b[axis]), 0.0F);
  };
  const float both = common(0) * common(1);
  return AreaOf(a) > 0 && AreaOf(b) > 0 ? both / (AreaOf(a) + AreaOf(b) - both) : 0;
}

// The first of the largest, or -1 if no candidate is left.
int32_t BestOf(const std::vector<float>& scores) {
  int32_t best = -1;
  for (int32_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > (best < 0 ? kNoCandidate : scores[best])) best = i;
  }
  return best;
}

}  // namespace

void Evaluate(const op::Search& search, Arguments arguments, Tensor& result) {
  const int64_t length = arguments[0].shape.back();
  std::array strides = {BroadcastStrides(arguments[0].shape), BroadcastStrides(arguments[1].shape),
                        BroadcastStrides(result.shape)};
  strides[0].back() = 0;
  ForEachRow(result.shape, strides, [&](const Row<3>& row) {
    for (int64_t i = 0; i < row.count; ++i) {
      const int32_t* sorted = arguments[0].As<int32_t>() + row.Index(0, i);
      SearchProgress progress(length, arguments[1].As<int32_t>()[row.Index(1, i)]);
      while (!progress.is_done()) progress.See(sorted[progress.next()]);
      result.As<int32_t>()[row.Index(2, i)] = progress.ResultOf(search);
    }
  });
}

void Evaluate(const op::Suppress& /*suppress*/, Arguments arguments, Tensor& result) {
  const int64_t count = arguments[1].shape[2];
  const int64_t classes = result.shape[1];
  const int64_t most = result.shape[2];
  const float threshold = *arguments[2].As<float>();
  std::ranges::fill(result.As<int32_t>(), -1);
  for (int64_t row = 0; row < result.shape[0] * classes; ++row) {
    const float* boxes = arguments[0].As<float>() + row / classes * count * 4;
    const float* given = arguments[1].As<float>() + row * count;
    std::vector scores(given, given + count);
    for (int32_t& pick : result.As<int32_t>().subspan(row * most, most)) {
      pick = BestOf(scores);
      if (pick < 0) break;
      scores[pick] = kNoCandidate;
      for (int64_t i = 0; i < count; ++i) {
        if (!(scores[i] > kNoCandidate)) continue;
        const float overlap = OverlapOf(boxes + int64_t{pick} * 4, boxes + i * 4);
        if (arguments.size() > 3)
          scores[i] *= std::exp(*arguments[3].As<float>() * overlap * overlap);
        if (overlap > threshold) scores[i] = kNoCandidate;
      }
    }
  }
}

}  // namespace kiln
