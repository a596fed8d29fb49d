// The reference is the interpreter on the model's own ports, where no cache takes part.
#include "executor/conversation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "executor/checked_load.h"
#include "executor/device.h"
#include "plan_format/plan/language.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"
#include "tests/language/tiny_models.h"

namespace kiln {
namespace {

using Tokens = std::vector<int32_t>;
using Logits = std::vector<std::vector<float>>;

// As parts of the largest logit.
constexpr double kFloatBound = 1e-4;
constexpr double kHalfBound = 5e-3;
constexpr double kByteBound = 5e-2;

Tokens SeededTokens(size_t count, uint32_t seed = 1) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % kPlainVocabulary);
  return tokens;
}

Tensor EncoderResult(float step) {
  Tensor states = Tensor::Zeros(DataType::kFloat32, {1, kEncoderLength, kPlainHeads * kPlainHead});
  float angle = 0;
  for (float& value : states.As<float>()) value = std::sin(angle += step);
  return states;
}

// After each token, from one run with an empty past.
Logits OnnxLogits(const std::string& model, const Tokens& tokens, const Tensor& other = {}) {
  const int64_t count = std::ssize(tokens);
  std::vector<Tensor> inputs;
  ImportOptions options = {.outputs = {"logits"}};
  const std::vector<ModelInput> declared = ListModelInputs(model).value();
  for (const auto& [name, type, shape] : declared) {
    if (name == "input_ids") {
      inputs.push_back(onnx::Int64Tensor({1, count}, {tokens.begin(), tokens.end()}));
    } else if (type == DataType::kInt64) {
      inputs.push_back(onnx::Int64Tensor(
          {1, count}, name == "position_ids" ? AxisRange(0, count) : Ints(count, 1)));
    } else {
      inputs.push_back(shape.size() == 4 ? Tensor::Zeros(type, {1, shape[1], 0, shape[3]}) : other);
    }
    options.input_shapes[name] = inputs.back().shape;
  }
  const Graph graph = ImportModel(model, options).value();
  const Tensor all = Interpreter(graph).Run(inputs).value()[0];
  Logits logits;
  for (auto row = all.As<float>().begin(); row != all.As<float>().end(); row += all.shape.back()) {
    logits.emplace_back(row, row + all.shape.back());
  }
  return logits;
}

// The same from the signature decode, whose caches are passed back.
Logits LiteRtLogits(const std::string& model, const Tokens& tokens) {
  const Graph graph = ImportModel(model, {}).value();
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs())
    inputs.push_back(Tensor::Zeros(port.type, graph[port.node].shape));
  std::ranges::fill(inputs[2].As<float>(), -INFINITY);
  Logits logits;
  for (int32_t i = 0; i < std::ssize(tokens); ++i) {
    inputs[0].As<int32_t>()[0] = tokens[i];
    inputs[1].As<int32_t>()[0] = i;
    inputs[2].As<float>()[i] = 0;
    const std::vector<Tensor> outputs = Interpreter(graph).Run(inputs).value();
    std::copy_n(outputs.begin(), 2, inputs.begin() + 3);
    logits.emplace_back(outputs[2].As<float>().begin(), outputs[2].As<float>().end());
  }
  return logits;
}

// Feeds the tokens from the conversation's length on, in runs of those lengths.
void ExpectFollows(Conversation& conversation, const Tokens& tokens, const Logits& expected,
                   const std::vector<size_t>& runs, double bound) {
  std::vector<float> logits(conversation.vocabulary());
  for (const size_t run : runs) {
    ASSERT_OK_AND_ASSIGN(const int32_t picked,
                         conversation.Feed(std::span(tokens).subspan(conversation.length(), run)));
    ASSERT_OK(conversation.ReadLogits(logits));
    EXPECT_EQ(picked, std::ranges::max_element(logits) - logits.begin());
    const std::vector<float>& wanted = expected[conversation.length() - 1];
    const float largest = std::max(std::ranges::max(wanted), -std::ranges::min(wanted));
    ASSERT_THAT(logits, testing::Pointwise(testing::FloatNear(bound * largest), wanted))
        << "after " << conversation.length() << " tokens";
  }
}

// The nodes so far read another tensor.
void Redirect(onnx::TestModel& model, const std::string& from, const std::string& to) {
  for (auto& node : *model.proto().mutable_graph()->mutable_node()) {
    std::ranges::replace(*node.mutable_input(), from, to);
  }
}

// The nodes from that one on.
void MoveToFront(onnx::TestModel& model, int first) {
  auto& nodes = *model.proto().mutable_graph()->mutable_node();
  std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + first, nodes.pointer_end());
}

class Conversations : public testing::Test {
 protected:
  // Proves the plan too, if asked.
  void Open(Backend backend, const std::string& model, const CompileOptions& options,
            bool proves = false) {
    ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = backend}));
    ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                         Compilation::Create(SharedBytes(model), device_->info(), options));
    ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan());
    ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
    for (const EntryPoint& entry : plan.other_entry_points) ASSERT_EQ(entry.refusal, "");
    ASSERT_OK_AND_ASSIGN(const std::string check,
                         proves ? compilation.BuildKernelCheck() : std::string());
    ASSERT_OK_AND_ASSIGN(model_, LoadAndCheck(*device_, plan, {.self_check = check}));
    ASSERT_OK(model_->Poison());
    ASSERT_OK_AND_ASSIGN(conversation_, Conversation::Start(*model_));
  }

  std::unique_ptr<Device> device_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Conversation> conversation_;
};

class ConversationsOnEachBackend : public Conversations,
                                   public testing::WithParamInterface<Backend> {};

TEST_P(ConversationsOnEachBackend, TakeTurnsRewindAndOutliveTheirModel) {
  const std::string llama = FusedLlama().Bytes();
  ASSERT_NO_FATAL_FAILURE(
      Open(GetParam(), llama, {.inference = {.context = 60, .cache = CacheType::kF32}}));
  const Tokens first = SeededTokens(60);
  Tokens second = SeededTokens(60, 2);
  const Logits of_first = OnnxLogits(llama, first);
  ASSERT_OK_AND_ASSIGN(auto other, Conversation::Start(*model_));
  // Padded and whole prefills, and single steps where no prefill fits any more.
  ExpectFollows(*conversation_, first, of_first, {9, 1}, kFloatBound);
  ExpectFollows(*other, second, OnnxLogits(llama, second), {33, 1}, kFloatBound);
  ExpectFollows(*conversation_, first, of_first, {1, 35}, kFloatBound);
  ExpectFollows(*other, second, OnnxLogits(llama, second), {1}, kFloatBound);
  other.reset();
  ASSERT_OK_AND_ASSIGN(other, Conversation::Start(*model_));
  model_.reset();
  ExpectFollows(*other, first, of_first, {2}, kFloatBound);
  ExpectFollows(*conversation_, first, of_first, {14}, kFloatBound);
  EXPECT_ERROR(conversation_->Feed(Tokens{1}), "the context holds 60");

  ASSERT_OK(conversation_->Rewind(5));
  std::copy_n(first.begin(), 5, second.begin());
  ExpectFollows(*conversation_, second, OnnxLogits(llama, second), {1, 7}, kFloatBound);
}

INSTANTIATE_TEST_SUITE_P(, ConversationsOnEachBackend,
                         testing::Values(Backend::kOpenCl, Backend::kOpenGl, Backend::kVulkan),
                         [](const auto& info) { return Name(info.param); });

TEST_F(Conversations, WithAWindowInterleavedPairsAndHalves) {
  const std::string llama = FusedLlama{.layers = 1, .window = 6, .is_interleaved = 1}.Bytes();
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kOpenGl, llama, {}, /*proves=*/true));
  EXPECT_EQ(conversation_->capacity(), 64);
  const Tokens tokens = SeededTokens(30);
  ExpectFollows(*conversation_, tokens, OnnxLogits(llama, tokens), {20, 1, 1}, kHalfBound);
}

TEST_F(Conversations, WithACacheOfBytes) {
  const std::string llama = FusedLlama().Bytes();
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, llama, {.inference = {.cache = CacheType::kInt8}},
                               /*proves=*/true));
  // Codes and a scale for each head of each token, and the logits.
  EXPECT_LE(model_->memory().cache_bytes, 2 * 2 * 2 * 64 * (16 + 4) + 1024);
  const Tokens tokens = SeededTokens(40);
  ExpectFollows(*conversation_, tokens, OnnxLogits(llama, tokens), {30, 1, 9}, kByteBound);
}

TEST_F(Conversations, OfPrimitivesEndWithTheirTableOfPositions) {
  const std::string model = PlainDecoder().Bytes();
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, model, {.inference = {.cache = CacheType::kF32}}));
  EXPECT_EQ(conversation_->capacity(), kPlainPositions);
  const Tokens tokens = SeededTokens(kPlainPositions);
  const Logits expected = OnnxLogits(model, tokens);
  ExpectFollows(*conversation_, tokens, expected, {1, 12, 1}, kFloatBound);

  Tokens bad = SeededTokens(9);
  for (const int32_t token : {-1, int32_t{kPlainVocabulary}}) {
    bad.back() = token;
    EXPECT_TRUE(absl::IsOutOfRange(conversation_->Feed(bad).status()));
  }
  EXPECT_ERROR(conversation_->Feed({}), "no token");
  EXPECT_ERROR(conversation_->Rewind(15), "from 14");
  ExpectFollows(*conversation_, tokens, expected, {36}, kFloatBound);
}

TEST_F(Conversations, OfAMergedDecoderBeginWithTheEncodersResult) {
  CompileOptions options = {.inference = {.cache = CacheType::kF32}};
  options.import.input_shapes["encoder_hidden_states"] = EncoderResult(1).shape;
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kOpenGl, MergedDecoder(), options, /*proves=*/true));
  const Tokens tokens = SeededTokens(8);
  EXPECT_ERROR(conversation_->Feed(tokens), "begin");
  for (const float step : {1.0F, 0.3F}) {
    Tensor states = EncoderResult(step);
    const TensorObject memory = CpuMemory{states.bytes.data(), states.bytes.size()};
    ASSERT_OK(conversation_->Begin({&memory, 1}));
    ExpectFollows(*conversation_, tokens, OnnxLogits(UnmergedDecoder(), tokens, states), {4, 1, 3},
                  kFloatBound);
  }
}

TEST_F(Conversations, OfLiteRtMayBeShorterThanTheFilesCache) {
  const std::string model = LiteRtDecoder();
  const Tokens tokens = SeededTokens(kPlainPositions);
  for (const uint32_t context : {21, 4096}) {
    ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, model,
                                 {.inference = {.context = context, .cache = CacheType::kF32}}));
    const size_t capacity = std::min<size_t>(context, kPlainPositions);
    EXPECT_EQ(conversation_->capacity(), capacity);
    ExpectFollows(*conversation_, tokens, LiteRtLogits(model, tokens), {5, 1, capacity - 6},
                  kFloatBound);
  }
}

// The weights of the tokens that take part, by sorting.
std::vector<double> KeptWeights(const std::vector<float>& logits, const Sampling& sampling) {
  Ints order = AxisRange(0, std::ssize(logits));
  std::ranges::sort(order, std::greater(), [&](int64_t token) { return logits[token]; });
  if (sampling.top_k > 0) order.resize(std::min<size_t>(sampling.top_k, order.size()));
  std::vector<double> weights(logits.size());
  double total = 0;
  for (const int64_t token : order) {
    total += weights[token] = std::exp((logits[token] - logits[order[0]]) / sampling.temperature);
  }
  double before = 0;
  for (const int64_t token : order) {
    if (std::exchange(before, before + weights[token]) >= sampling.top_p * total)
      weights[token] = 0;
  }
  return weights;
}

TEST_F(Conversations, SampleWhatSortingWouldGive) {
  const std::string llama = FusedLlama{.layers = 1}.Bytes();
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, llama, {.inference = {.context = 8}}));
  const Tensor one = {DataType::kInt32, {1}, {7, 0, 0, 0}};
  ASSERT_OK(model_->Infer(std::vector{one, Tensor::Zeros(DataType::kInt32, {1})}).status());
  ASSERT_OK_AND_ASSIGN(const auto readout, model_->OpenEntryPoint(kLogits));
  ASSERT_OK_AND_ASSIGN(const auto sampler, model_->OpenEntryPoint(kSample));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> read, readout->Infer({}));
  const std::vector logits(read[0].As<float>().begin(), read[0].As<float>().end());
  for (const Sampling& sampling : std::vector<Sampling>{
           {1}, {0.7F, 1}, {2, 5}, {1, 0, 0.3F}, {0.5F, 40, 0.9F}, {1, 1000, 1e-9F}}) {
    const std::vector<double> weights = KeptWeights(logits, sampling);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const auto draw = [&](double share) {
      const Tensor given =
          onnx::FloatTensor({4}, {sampling.temperature, static_cast<float>(sampling.top_k),
                                  sampling.top_p, static_cast<float>(share)});
      return sampler->Infer({&given, 1}).value()[0].As<int32_t>()[0];
    };
    double before = 0;
    for (int32_t token = 0; token < std::ssize(weights); before += weights[token++]) {
      if (weights[token] < 1e-3 * total) continue;
      ASSERT_EQ(draw((before + 0.05 * weights[token]) / total), token);
      ASSERT_EQ(draw((before + 0.95 * weights[token]) / total), token);
    }
    EXPECT_GT(weights[draw(0)], 0);
    EXPECT_GT(weights[draw(1 - 0x1p-24)], 0);
  }

  const auto picks = [&](uint64_t first_seed) {
    Tokens picked;
    for (uint64_t seed = first_seed; seed < first_seed + 8; ++seed) {
      EXPECT_OK(conversation_->Rewind(0));
      picked.push_back(conversation_->Feed(Tokens{7}, {.temperature = 1, .seed = seed}).value());
    }
    return picked;
  };
  EXPECT_EQ(picks(0), picks(0));
  EXPECT_NE(picks(0), picks(8));
  EXPECT_ERROR(conversation_->Feed(Tokens{7}, {NAN}), "temperature");
}

TEST_F(Conversations, FailWhereTheCacheCannotHoldAValue) {
  for (const std::string name : {"wk", "wv"}) {
    onnx::TestModel model = PlainDecoder();
    for (auto& weights : *model.proto().mutable_graph()->mutable_initializer()) {
      if (weights.name() != name) continue;
      for (float& value : *weights.mutable_float_data()) value *= 1e6F;
    }
    const Backend backend = name == "wk" ? Backend::kOpenCl : Backend::kVulkan;
    ASSERT_NO_FATAL_FAILURE(Open(backend, model.Bytes(), {.inference = {.context = 40}}));
    EXPECT_ERROR(conversation_->Feed(Tokens{1}), "too large for a cache of halves");
    EXPECT_ERROR(conversation_->Feed(SeededTokens(9)), "too large for a cache of halves");
    EXPECT_EQ(conversation_->length(), 0);
  }
}

TEST_F(Conversations, EndWhereTheModelChangesItsTableOfPositions) {
  onnx::TestModel model = PlainDecoder();
  Redirect(model, "places", "chosen");
  const int first = model.proto().graph().node_size();
  model.Noise("far places", {kPlainPositions, kPlainHeads * kPlainHead})
      .Int64s("limit", {}, {39})
      .Node("ReduceMax", {"position_ids"}, {"last"}, {{"keepdims", 0}})
      .Node("Greater", {"last", "limit"}, {"is long"})
      .Node("Where", {"is long", "far places", "places"}, {"chosen"});
  MoveToFront(model, first);
  const CompileOptions options = {.inference = {.cache = CacheType::kF32}};
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, model.Bytes(), options));
  EXPECT_EQ(conversation_->capacity(), 40);
  const Tokens tokens = SeededTokens(40);
  ExpectFollows(*conversation_, tokens, OnnxLogits(model.Bytes(), tokens), {12, 28}, kFloatBound);
}

TEST_F(Conversations, TakeAPastThatTheModelCasts) {
  onnx::TestModel model = PlainDecoder();
  Redirect(model, "past_key_values.0.key", "past");
  const int first = model.proto().graph().node_size();
  constexpr int kHalfElement = 10;
  model.Node("Cast", {"past_key_values.0.key"}, {"halves"}, {{"to", kHalfElement}})
      .Node("Cast", {"halves"}, {"past"}, {{"to", 1}});
  MoveToFront(model, first);
  ASSERT_NO_FATAL_FAILURE(Open(Backend::kVulkan, model.Bytes(), {.inference = {.context = 8}}));
  const Tokens tokens = SeededTokens(3);
  ExpectFollows(*conversation_, tokens, OnnxLogits(model.Bytes(), tokens), {2, 1}, kHalfBound);
}

}  // namespace
}  // namespace kiln
