#include "tests/language/tiny_models.h"

#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/model_writer.h"

namespace kiln {
namespace {

using onnx::kInt64Element;
using onnx::Names;
using onnx::TestModel;

constexpr int kUint8Element = 2;
constexpr int kInt32Element = 6;
constexpr int64_t kPlainWidth = kPlainHeads * kPlainHead;

// TestModel gives all dynamic axes one name, which would tie their lengths.
void AddInput(TestModel& model, const std::string& name, const Shape& shape, int element = 1) {
  model.Input(name, shape, element);
  auto& input = *model.proto().mutable_graph()->mutable_input()->rbegin();
  for (auto& axis : *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    if (!axis.has_dim_value()) axis.set_dim_param(name);
  }
}

void SetOutputs(onnx::GraphProto& graph, const Names& names) {
  graph.clear_output();
  for (const std::string& name : names) graph.add_output()->set_name(name);
}

void AddNibbleProduct(TestModel& model, const std::string& x, const std::string& y, int depth,
                      int columns) {
  constexpr int kBlock = 32;
  std::mt19937 random(model.proto().graph().initializer_size());
  std::vector<uint8_t> codes(static_cast<size_t>(columns) * depth / 2);
  for (uint8_t& pair : codes) pair = random() % 256;
  std::vector<float> scales(static_cast<size_t>(columns) * depth / kBlock);
  for (float& scale : scales) {
    scale = static_cast<float>(100 + random() % 100) / 500 / std::sqrt(static_cast<float>(depth));
    if (random() % 2 == 0) scale = -scale;
  }
  model.Raw(y + " codes", {columns, depth / kBlock, kBlock / 2}, kUint8Element, codes)
      .Floats(y + " scales", {columns, depth / kBlock}, scales)
      .Node("com.microsoft.MatMulNBits", {x, y + " codes", y + " scales"}, {y},
            {{"K", depth}, {"N", columns}, {"block_size", kBlock}});
}

// [1, tokens, width] to [1, heads, tokens, head], through the weights `weights`.
void AddHeads(TestModel& model, const std::string& x, const std::string& weights,
              const std::string& y) {
  model.Node("MatMul", {x, weights}, {y + " flat"})
      .Node("Reshape", {y + " flat", "split"}, {y + " split"})
      .Node("Transpose", {y + " split"}, {y}, {{"perm", Ints{0, 2, 1, 3}}});
}

// y = x + attention. `visible` may be empty.
void AddAttention(TestModel& model, const std::string& x, const std::string& keys,
                  const std::string& values, const std::string& visible, const std::string& y) {
  AddHeads(model, x, "wq", y + " q");
  model.Node("Transpose", {keys}, {y + " k"}, {{"perm", Ints{0, 1, 3, 2}}})
      .Node("MatMul", {y + " q", y + " k"}, {y + " raw"})
      .Node("Mul", {y + " raw", "scale"}, {y + " scores"});
  if (!visible.empty()) model.Node("Where", {visible, y + " scores", "lowest"}, {y + " masked"});
  model.Node("Softmax", {y + (visible.empty() ? " scores" : " masked")}, {y + " p"})
      .Node("MatMul", {y + " p", values}, {y + " heads"})
      .Node("Transpose", {y + " heads"}, {y + " moved"}, {{"perm", Ints{0, 2, 1, 3}}})
      .Node("Reshape", {y + " moved", "merged"}, {y + " flat"})
      .Node("Add", {x, y + " flat"}, {y});
}

// Gives "attended", and the presents under `layer`.
TestModel StartPlainDecoder(const std::string& layer) {
  TestModel model;
  model.proto().set_ir_version(8);
  AddInput(model, "input_ids", {1, -1}, kInt64Element);
  AddInput(model, "position_ids", {1, -1}, kInt64Element);
  model.Noise("words", {kPlainVocabulary, kPlainWidth})
      .Noise("places", {kPlainPositions, kPlainWidth})
      .Int64s("split", {4}, {1, -1, kPlainHeads, kPlainHead})
      .Int64s("merged", {3}, {1, -1, kPlainWidth})
      .Int64s("column", {2}, {-1, 1})
      .Int64s("0", {}, {0})
      .Int64s("1", {}, {1})
      .Int64s("2", {}, {2})
      .Floats("scale", {}, {0.05F})
      .Floats("lowest", {}, {-1e30F});
  for (const char* name : {"wq", "wk", "wv"}) model.Noise(name, {kPlainWidth, kPlainWidth});
  model.Node("Gather", {"words", "input_ids"}, {"word"})
      .Node("Gather", {"places", "position_ids"}, {"place"})
      .Node("Add", {"word", "place"}, {"x"});
  for (const std::string part : {"key", "value"}) {
    const std::string past = absl::StrCat("past_key_values.", layer, part);
    AddInput(model, past, {1, kPlainHeads, -1, kPlainHead});
    AddHeads(model, "x", part == "key" ? "wk" : "wv", part);
    model.Node("Concat", {past, part}, {absl::StrCat("present.", layer, part)}, {{"axis", 2}});
  }
  model.Node("Shape", {"present." + layer + "key"}, {"shape"})
      .Node("Gather", {"shape", "2"}, {"total"})
      .Node("Range", {"0", "total", "1"}, {"keys"})
      .Node("Reshape", {"position_ids", "column"}, {"queries"})
      .Node("LessOrEqual", {"keys", "queries"}, {"visible"});
  AddAttention(model, "x", "present." + layer + "key", "present." + layer + "value", "visible",
               "attended");
  return model;
}

void AddLogits(TestModel& model, const std::string& x) {
  model.Node("Transpose", {"words"}, {"columns"}).Node("MatMul", {x, "columns"}, {"logits"});
}

TestModel CrossDecoder(bool has_encoder_past) {
  TestModel model = StartPlainDecoder("0.decoder.");
  AddInput(model, "encoder_hidden_states", {1, -1, kPlainWidth});
  for (const std::string part : {"key", "value"}) {
    if (has_encoder_past) {
      AddInput(model, "past_key_values.0.encoder." + part, {1, kPlainHeads, -1, kPlainHead});
      model.Node("Identity", {"past_key_values.0.encoder." + part}, {"present.0.encoder." + part});
    } else {
      AddHeads(model, "encoder_hidden_states", part == "key" ? "wv" : "wk",
               "present.0.encoder." + part);
    }
  }
  AddAttention(model, "attended", "present.0.encoder.key", "present.0.encoder.value", "", "both");
  AddLogits(model, "both");
  SetOutputs(*model.proto().mutable_graph(),
             {"logits", "present.0.decoder.key", "present.0.decoder.value", "present.0.encoder.key",
              "present.0.encoder.value"});
  return model;
}

// The inputs are its first five tensors. Returns the two caches and the logits.
std::vector<int32_t> AddLiteRtStep(tflite::ModelWriter& w, int32_t count) {
  namespace fb = tflite::fb;
  constexpr int32_t kHeads = kPlainHeads;
  constexpr int32_t kHead = kPlainHead;
  const int tokens = w.Input({1, count}, fb::TensorType::INT32);
  const int positions = w.Input({count}, fb::TensorType::INT32);
  const int mask = w.Input({1, 1, count, kPlainPositions});
  const int keys = w.Input({1, kHeads, kPlainPositions, kHead});
  const int values = w.Input({1, kHeads, kHead, kPlainPositions});
  const auto reshape = [&](int x, const std::vector<int32_t>& shape) {
    return w.Apply("RESHAPE", {x, w.Vector(shape)});
  };
  const auto product = [&](int x, int y) {
    return w.Apply("BATCH_MATMUL", {x, y}, fb::CreateBatchMatMulOptions(w.buffer(), false, true));
  };
  const int words = w.RandomFloats({kPlainVocabulary, kPlainWidth});
  const int x = w.Apply("GATHER", {words, tokens});
  const auto heads = [&](const std::vector<int32_t>& order) {
    const int flat = product(x, w.RandomFloats({kPlainWidth, kPlainWidth}));
    return w.Apply("TRANSPOSE", {reshape(flat, {1, count, kHeads, kHead}), w.Vector(order)});
  };
  const auto write = [&](int cache, int rows, const std::vector<int32_t>& along) {
    const int first = w.Apply("SLICE", {positions, w.Vector({0}), w.Vector({1})});
    w.tensor(first).type = fb::TensorType::INT32;
    const int start = w.Apply("MUL", {first, w.Vector(along)});
    w.tensor(start).type = fb::TensorType::INT32;
    return w.Apply("DYNAMIC_UPDATE_SLICE", {cache, rows, start});
  };
  const int all_keys = write(keys, heads({0, 2, 1, 3}), {0, 0, 1, 0});
  const int all_values = write(values, heads({0, 2, 3, 1}), {0, 0, 0, 1});
  const int scores = w.Apply("MUL", {product(heads({0, 2, 1, 3}), all_keys), w.Floats({}, {0.1F})});
  const int masked = w.Apply("ADD", {scores, mask});
  const int weights = w.Apply("SOFTMAX", {masked}, fb::CreateSoftmaxOptions(w.buffer(), 1));
  const int moved = w.Apply("TRANSPOSE", {product(weights, all_values), w.Vector({0, 2, 1, 3})});
  return {all_keys, all_values, product(reshape(moved, {1, count, kPlainWidth}), words)};
}

}  // namespace

std::string FusedLlama::Bytes() const {
  const int width = heads * head;
  TestModel model(21);
  model.proto().set_ir_version(10);
  AddInput(model, "input_ids", {1, -1}, kInt64Element);
  AddInput(model, "attention_mask", {1, -1}, kInt64Element);
  std::vector<float> cosines, sines;
  for (int i = 0; i < positions * head / 2; ++i) {
    const int position = i / (head / 2);
    const double angle = position * std::pow(0.5, i % (head / 2));
    cosines.push_back(static_cast<float>(std::cos(angle)));
    sines.push_back(static_cast<float>(std::sin(angle)));
  }
  model.Floats("cos", {positions, head / 2}, cosines)
      .Floats("sin", {positions, head / 2}, sines)
      .Floats("x0", {1, 1, width}, std::vector<float>(width))
      .Int64s("axes", {1}, {1})
      .Int64s("1", {}, {1})
      .Int64s("rows", {2}, {vocabulary, width / 2})
      .Node("ReduceSum", {"attention_mask", "axes"}, {"sum"}, {{"keepdims", 0}})
      .Node("Sub", {"sum", "1"}, {"last64"})
      .Node("Cast", {"last64"}, {"last"}, {{"to", kInt32Element}})
      .Node("Shape", {"attention_mask"}, {"shape"})
      .Node("Gather", {"shape", "1"}, {"total64"})
      .Node("Cast", {"total64"}, {"total"}, {{"to", kInt32Element}})
      .Node("Reshape", {"logits codes", "rows"}, {"table"})
      .Node("com.microsoft.GatherBlockQuantized", {"table", "input_ids", "logits scales"}, {"y0"},
            {{"block_size", 32}});
  int sums = 0;
  const auto named = [&](const char* name) { return absl::StrCat(name, sums); };
  // From the stream x and what was last added to it, y.
  const auto normalize = [&] {
    const Names inputs = {named("y"), named("x"), named("gain")};
    ++sums;
    model.Noise(inputs[2], {width})
        .Node("com.microsoft.SkipSimplifiedLayerNormalization", inputs,
              {named("normal"), "", "", named("x")}, {{"epsilon", 1e-5F}});
  };
  Names outputs = {"logits"};
  for (int layer = 0; layer < layers; ++layer) {
    Names pasts;
    for (const char* part : {".key", ".value"}) {
      AddInput(model, pasts.emplace_back(absl::StrCat("past_key_values.", layer, part)),
               {1, heads / 2, -1, head});
      outputs.push_back(absl::StrCat("present.", layer, part));
    }
    normalize();
    AddNibbleProduct(model, named("normal"), named("qkv"), width, 2 * width);
    model.Node("com.microsoft.GroupQueryAttention",
               {named("qkv"), "", "", pasts[0], pasts[1], "last", "total", "cos", "sin"},
               {named("attended"), outputs.end()[-2], outputs.back()},
               {{"num_heads", heads},
                {"kv_num_heads", heads / 2},
                {"do_rotary", 1},
                {"rotary_interleaved", is_interleaved},
                {"local_window_size", window}});
    AddNibbleProduct(model, named("attended"), named("y"), width, width);
    normalize();
    AddNibbleProduct(model, named("normal"), named("gate"), width, 3 * width);
    AddNibbleProduct(model, named("normal"), named("up"), width, 3 * width);
    model.Node("Sigmoid", {named("gate")}, {named("sigmoid")})
        .Node("Mul", {named("gate"), named("sigmoid")}, {named("silu")})
        .Node("Mul", {named("silu"), named("up")}, {named("gated")});
    AddNibbleProduct(model, named("gated"), named("y"), 3 * width, width);
  }
  normalize();
  AddNibbleProduct(model, named("normal"), "logits", width, vocabulary);
  SetOutputs(*model.proto().mutable_graph(), outputs);
  return model.Bytes();
}

TestModel PlainDecoder() {
  TestModel model = StartPlainDecoder("0.");
  AddLogits(model, "attended");
  SetOutputs(*model.proto().mutable_graph(), {"logits", "present.0.key", "present.0.value"});
  return model;
}

std::string UnmergedDecoder() { return CrossDecoder(/*has_encoder_past=*/false).Bytes(); }

std::string MergedDecoder() {
  const auto branch = [](bool has_encoder_past) {
    onnx::GraphProto graph = CrossDecoder(has_encoder_past).proto().graph();
    graph.clear_input();
    graph.clear_initializer();
    return graph;
  };
  TestModel model = CrossDecoder(/*has_encoder_past=*/true);
  Names outputs;
  for (const auto& output : model.proto().graph().output()) outputs.push_back(output.name());
  model.proto().mutable_graph()->clear_node();
  model.Input("use_cache_branch", {1}, onnx::kBoolElement)
      .Node("If", {"use_cache_branch"}, outputs,
            {{"then_branch", branch(true)}, {"else_branch", branch(false)}});
  return model.Bytes();
}

std::string LiteRtDecoder() {
  tflite::ModelWriter w;
  const tflite::ModelWriter::Aliases inputs = {
      {"tokens", 0}, {"input_pos", 1}, {"mask", 2}, {"kv_cache_k_0", 3}, {"kv_cache_v_0", 4}};
  const std::vector<int32_t> prefilled = AddLiteRtStep(w, 8);
  const int prefill = w.EndSubgraph({prefilled[0], prefilled[1]});
  const std::vector<int32_t> decoded = AddLiteRtStep(w, 1);
  w.AddSignature(
      "decode", 0, inputs,
      {{"kv_cache_k_0", decoded[0]}, {"kv_cache_v_0", decoded[1]}, {"logits", decoded[2]}});
  w.AddSignature("prefill_8", prefill, inputs,
                 {{"kv_cache_k_0", prefilled[0]}, {"kv_cache_v_0", prefilled[1]}});
  return w.Finish(decoded);
}

}  // namespace kiln
