#include "compiler/import/tflite/metadata.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "compiler/import/tflite/metadata_generated.h"
#include "compiler/import/tflite/zip.h"

namespace kiln::tflite {
namespace {

constexpr size_t kMostMetadataBytes = size_t{1} << 20;
// Of the inputs, and of the outputs.
constexpr ptrdiff_t kMostDescribedTensors = 16;
// Of one tensor. Every plan of the model holds them.
constexpr size_t kMostLabelBytes = size_t{1} << 20;

template <typename T>
const T* ItemOf(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, size_t index) {
  return list != nullptr && index < list->size() ? list->Get(index) : nullptr;
}

// A copy, since a buffer need not be aligned.
std::vector<uint8_t> MetadataOf(std::string_view file) {
  const fb::Model& root = *fb::GetModel(file.data());
  for (size_t i = 0; const fb::Metadata* entry = ItemOf(root.metadata(), i); ++i) {
    const fb::Buffer* buffer = ItemOf(root.buffers(), entry->buffer());
    if (buffer == nullptr || Bytes(entry->name()) != "TFLITE_METADATA") continue;
    std::string_view bytes = Bytes(buffer->data());
    if (bytes.empty() && buffer->offset() < file.size()) {
      bytes = file.substr(buffer->offset(), buffer->size());
    }
    if (bytes.size() <= kMostMetadataBytes) return {bytes.begin(), bytes.end()};
  }
  return {};
}

std::vector<std::string> LinesOf(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string> lines =
      absl::StrSplit(absl::string_view(text.data(), text.size()), '\n');
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) {
    if (line.ends_with('\r')) line.pop_back();
  }
  return lines;
}

void AddMetadata(std::string_view file, const meta::Tensor& tensor, TensorMeaning& meaning) {
  for (size_t i = 0; const meta::Step* step = ItemOf(tensor.steps(), i); ++i) {
    const meta::Normalization* given = step->process_as_Normalization();
    if (given == nullptr || given->mean() == nullptr || given->deviation() == nullptr ||
        given->mean()->size() != given->deviation()->size()) {
      continue;
    }
    meaning.mean.assign(given->mean()->begin(), given->mean()->end());
    meaning.deviation.assign(given->deviation()->begin(), given->deviation()->end());
  }
  // Any further lists are translations of the first.
  for (size_t i = 0; const meta::File* member = ItemOf(tensor.files(), i); ++i) {
    const meta::FileKind kind = member->kind();
    if (kind != meta::FileKind::AXIS_LABELS && kind != meta::FileKind::VALUE_LABELS) continue;
    const std::optional<std::string_view> text = FindZipMember(file, Bytes(member->name()));
    if (text && text->size() <= kMostLabelBytes) meaning.labels = LinesOf(*text);
    return;
  }
}

}  // namespace

TensorMeaning MeaningOf(std::string_view file, const Model& model, int subgraph, bool is_input,
                        TensorId id) {
  TensorMeaning meaning;
  if (const auto& steps = model.tensors[id].quantization; steps && steps->scales.size() == 1) {
    meaning.scale = steps->scales[0];
    meaning.zero_point = steps->zero_points[0];
  }
  const Subgraph& graph = model.subgraphs[subgraph];
  const std::vector<TensorId>& ids = is_input ? graph.inputs : graph.outputs;
  const auto end = ids.begin() + std::min(std::ssize(ids), kMostDescribedTensors);
  const auto port = std::find(ids.begin(), end, id);
  if (port == end) return meaning;
  const std::vector<uint8_t> bytes = MetadataOf(file);
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  if (bytes.empty() || !meta::VerifyModelBuffer(verifier)) return meaning;
  const meta::Subgraph* described = ItemOf(meta::GetModel(bytes.data())->subgraphs(), subgraph);
  if (described == nullptr) return meaning;
  const meta::Tensor* tensor =
      ItemOf(is_input ? described->inputs() : described->outputs(), port - ids.begin());
  if (tensor != nullptr) AddMetadata(file, *tensor, meaning);
  return meaning;
}

}  // namespace kiln::tflite
