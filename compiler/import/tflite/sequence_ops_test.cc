// Operators over sequences, diagonals and buckets.

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

using SequenceTest = ImportedModelTest;

TEST_F(SequenceTest, EachRowIsReversedUpToItsLength) {
  Expect(w.Apply("REVERSE_SEQUENCE", {Counting({2, 3}), Input({2}, {2, 3}, Type::INT32)},
                 fb::CreateReverseSequenceOptions(buffer, 1, 0)),
         {2, 3}, {2, 1, 3, 6, 5, 4});
  Check();
}

TEST_F(SequenceTest, DiagonalsAreMadeAndReplaced) {
  const int diagonal = Input({2}, {7, 8});
  Expect(w.Apply("MATRIX_DIAG", {diagonal}), {2, 2}, {7, 0, 0, 8});
  Expect(w.Apply("MATRIX_SET_DIAG", {Counting({2, 3}), diagonal}), {2, 3}, {7, 2, 3, 4, 8, 6});
  Check();
}

TEST_F(SequenceTest, ABoundaryBelongsToTheBucketAboveIt) {
  const Values boundaries = {1.5, 2, 2, 4, 4.5};
  const int y =
      w.Apply("BUCKETIZE", {Counting({5})}, fb::CreateBucketizeOptionsDirect(buffer, &boundaries));
  Expect(Typed(y, Type::INT32), {5}, {0, 3, 3, 4, 5});
  Check();
}

// After two runs, the filters remember 0, 1, 1 and 0, 2, 2.
TEST_F(SequenceTest, AnSvdfWeighsItsLatestResponses) {
  const int times = w.Floats({2, 3}, {1000, 100, 10, 1000, 2, 1});
  Expect(w.Apply("SVDF",
                 {Counting({1, 1}), w.Floats({2, 1}, {1, 2}), times, w.Floats({1}, {0.5}),
                  Variable({1, 6})},
                 fb::CreateSVDFOptions(buffer, 2)),
         {1, 1}, {116.5});
  Check(/*runs=*/2);
}

TEST_F(SequenceTest, ABidirectionalRnnSumsFromEitherEnd) {
  const int one = w.Floats({1, 1}, {1});
  const int zero = w.Floats({1}, {0});
  const int y = w.Apply(
      "BIDIRECTIONAL_SEQUENCE_RNN",
      {Counting({1, 3, 1}), one, one, zero, Variable({1, 1}), one, one, zero, Variable({1, 1})},
      fb::CreateBidirectionalSequenceRNNOptions(buffer, false, fb::Activation::NONE, true));
  Expect(y, {1, 3, 2}, {1, 6, 3, 5, 6, 3});
  Check();
}

// All gates are open, so a cell adds up its inputs, which the backward one doubles.
TEST_F(SequenceTest, ABidirectionalLstmHasWeightsForEachDirection) {
  const int none = w.Floats({1, 1}, {0});
  const int open = w.Floats({1}, {100});
  std::vector<int32_t> inputs = {Counting({3, 1, 1})};
  for (const float weight : {1.0F, 2.0F}) {
    inputs.insert(inputs.end(), {none, none, w.Floats({1, 1}, {weight}), none, none, none, none,
                                 none, -1, -1, -1, open, open, w.Floats({1}, {0}), open, -1, -1});
  }
  for (int state = 0; state < 4; ++state) inputs.push_back(Variable({1, 1}));
  const std::vector<int32_t> outputs = {w.Add({}), w.Add({})};
  w.AddOperator("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs,
                fb::CreateBidirectionalSequenceLSTMOptions(buffer));
  Expect(outputs[0], {3, 1, 1}, {1, 3, 6});
  Expect(outputs[1], {3, 1, 1}, {12, 10, 6});
  Check();
}

}  // namespace
}  // namespace kiln::tflite
