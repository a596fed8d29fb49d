// What the programs read on a model's word, and what they do to the path that they are to write.

#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/plan/plan_file.h"
#include "tests/end_to_end/models.h"
#include "tests/end_to_end/programs.h"

namespace kiln {
namespace {

constexpr char kWeights[] = "sixteen bytes...";
constexpr char kCompile[] = "kiln compile --gpu minimum ";

// y = x + w, for a w of so many floats that is stored at `location`.
std::string ModelWithDataAt(const std::string& location, int64_t floats = 4) {
  constexpr int kFloat = 1;
  onnx::ModelProto model;
  model.add_opset_import()->set_version(17);
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name("x");
  input.mutable_type()->mutable_tensor_type()->set_elem_type(kFloat);
  input.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim()->set_dim_value(floats);
  graph.add_output()->set_name("y");
  onnx::TensorProto& weights = *graph.add_initializer();
  weights.set_name("w");
  weights.set_data_type(kFloat);
  weights.add_dims(floats);
  weights.set_is_external(true);
  onnx::TensorProto::Entry& entry = *weights.add_external_data();
  entry.set_key("location");
  entry.set_value(location);
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Add");
  node.add_input("x");
  node.add_input("w");
  node.add_output("y");
  // The field ir_version, by which ONNX files are known.
  return "\x08\x07" + model.SerializeAsString();
}

class ExternalDataTest : public ProgramTest {
 protected:
  void SetUp() override { Write("secret", kWeights); }

  void ExpectTaken(const std::string& model) {
    Succeed(kCompile + model + " -o plan");
    EXPECT_THAT(Read("plan"), testing::HasSubstr(kWeights)) << model;
  }
  void ExpectRefused(const std::string& model, const std::string& cause = "model's folder") {
    ExpectFailure(kCompile + model + " -o plan", {"external data", cause});
  }

  // As huggingface_hub lays it out, with the model in a folder of the repository.
  void WriteCache() {
    Write(repository_ + "blobs/" + model_hash_, ModelWithDataAt("w.data"));
    Write(repository_ + "blobs/" + data_hash_, kWeights);
    Succeed("mkdir -p " + snapshot_);
    Link("../../../blobs/" + model_hash_, snapshot_ + "m.onnx");
    Link("../../../blobs/" + data_hash_, snapshot_ + "w.data");
  }
  void Link(const std::string& target, const std::string& name) {
    Succeed("ln -sfn \"" + target + "\" " + name);
  }

  const std::string repository_ = "hub/models--acme--net/";
  const std::string snapshot_ = repository_ + "snapshots/" + std::string(40, '1') + "/onnx/";
  const std::string model_hash_ = std::string(40, 'a');
  const std::string data_hash_ = std::string(64, 'b');
};

TEST_F(ExternalDataTest, IsTakenFromAnywhereInsideTheModelsFolder) {
  Write("net/data/w", kWeights);
  Link("data/w", "net/link");
  Link("net", "alias");
  for (const char* location : {"data/w", "./data/../data/w", "link"}) {
    Write("net/m.onnx", ModelWithDataAt(location));
    ExpectTaken("net/m.onnx");
    ExpectTaken("alias/m.onnx");
  }
  Succeed("cd net && kiln check m.onnx --gpu minimum");
}

TEST_F(ExternalDataTest, IsRefusedOutsideItAndNeverUploaded) {
  StartServer();
  Write("net-private/w", kWeights);
  Succeed("mkdir net");
  Link("../secret", "net/link");
  Link("..", "net/parent");
  for (const std::string& location : std::vector<std::string>{
           "../secret", "data/../../secret", Succeed("printf %s \"$PWD/secret\""), "link",
           "parent/secret", "parent/net-private/w"}) {
    Write("net/m.onnx", ModelWithDataAt(location));
    ExpectRefused("net/m.onnx");
    ExpectFailure("kiln-admin --server $SERVER publish net/m.onnx", {location, "model's folder"});
  }
  EXPECT_EQ(JsonField(Succeed("kiln-admin --server $SERVER stats --json"), "models"), "0");
}

TEST_F(ExternalDataTest, IsRefusedUnlessItIsARegularFile) {
  Succeed("mkdir -p net/folder && mkfifo net/pipe");
  for (const char* location : {"pipe", "folder"}) {
    Write("net/m.onnx", ModelWithDataAt(location));
    ExpectRefused("net/m.onnx", "not a regular file");
  }
  Write("net/m.onnx", ModelWithDataAt(""));
  ExpectRefused("net/m.onnx", "not the name of a file");
}

TEST_F(ExternalDataTest, IsTakenFromAHuggingFaceCache) {
  WriteCache();
  ExpectTaken(snapshot_ + "m.onnx");
}

TEST_F(ExternalDataTest, IsTakenFromTheBlobsThatTheRepositoriesOfACacheShare) {
  const std::string model = snapshot_ + "m.onnx";
  const auto share = [&](const std::string& hash, const std::string& shared) {
    Write("hub/blobs/" + shared, Read(repository_ + "blobs/" + hash));
    Link("../../blobs/" + shared, repository_ + "blobs/" + hash);
  };
  WriteCache();
  const std::string shared_data = "dd/" + std::string(64, 'd');
  share(data_hash_, shared_data);
  ExpectRefused(model);
  Write("hub/blobs/.huggingface-shared-blobs", "1\n");
  ExpectTaken(model);
  share(model_hash_, "ee/" + std::string(64, 'e'));
  ExpectTaken(model);
  // Only what the model's own repository lists.
  Link("$PWD/hub/blobs/" + shared_data, snapshot_ + "w.data");
  ExpectRefused(model);
}

TEST_F(ExternalDataTest, AnImitationOfACacheReachesNothingElse) {
  const std::string model = snapshot_ + "m.onnx";
  WriteCache();
  Write("hub/models--acme--private/blobs/" + data_hash_, kWeights);
  Write(repository_ + "blobs/notes.txt", kWeights);
  Link("$PWD/secret", repository_ + "blobs/" + std::string(64, 'c'));
  for (const std::string& target : std::vector<std::string>{
           "$PWD/secret", "../../../../models--acme--private/blobs/" + data_hash_,
           "../../../blobs/notes.txt", "../../../blobs/" + std::string(64, 'c')}) {
    Link(target, snapshot_ + "w.data");
    ExpectRefused(model);
  }

  // A model that is no blob itself, and then `blobs` as a link to another repository's.
  WriteCache();
  Write(snapshot_ + "plain.onnx", ModelWithDataAt("w.data"));
  ExpectRefused(snapshot_ + "plain.onnx");
  Succeed("mkdir elsewhere && mv " + repository_ + "blobs elsewhere");
  Link("$PWD/elsewhere/blobs", repository_ + "blobs");
  ExpectRefused(model);
}

// The files are sparse, and no machine has the memory to read one.
TEST_F(ProgramTest, AnOversizeModelIsRefusedUnread) {
  Write("big.tflite", ConvolutionalModel());
  Write("big.onnx", ModelWithDataAt("w.data", 3'000'000'000));
  Succeed("truncate -s 2T big.tflite && truncate -s 2T w.data");
  for (const std::string model : {"big.tflite", "big.onnx"})
    ExpectFailure(kCompile + model + " -o plan", {model, "over the limit"});
}

TEST_F(ProgramTest, AModelMayComeThroughAPipe) {
  Write("model.tflite", ConvolutionalModel());
  Succeed(std::string("cat model.tflite | ") + kCompile + "/dev/stdin -o plan");
  EXPECT_OK(DecodePlan(Read("plan")));
}

TEST_F(ProgramTest, AnOutputGoesThroughLinksAndPipes) {
  Write("model.tflite", ConvolutionalModel());
  const std::string compile = std::string(kCompile) + "model.tflite -o ";
  Succeed(compile + "plain");
  Succeed(
      "touch target first && chmod 600 target && ln -s target link && ln first second && "
      "ln -s later dangling && mkfifo pipe && ln -s /proc/self/fd/1 output");
  for (const char* name : {"link", "second", "dangling"}) Succeed(compile + name);
  Succeed("timeout 60 cat pipe >piped & " + compile + "pipe && wait");
  Write("printed", Succeed(compile + "output | cat"));
  Succeed("test -L link && test -L dangling && test -p pipe && test first -ef second");
  EXPECT_EQ(Succeed("stat -c %a target"), "600\n");
  for (const char* name : {"target", "first", "later", "piped", "printed"})
    EXPECT_TRUE(Read(name) == Read("plain")) << name;
}

TEST_F(ProgramTest, EveryCommandWritesThroughALink) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  StartServer();
  Succeed("kiln-admin --server $SERVER publish model.tflite");
  for (const char* command :
       {"kiln-admin --server $SERVER bundle model --gpu minimum -o out/output_0.npy",
        "kiln profile model.tflite --runs 1 --trace out/output_0.npy",
        "kiln run model.tflite -i input.npy --output-dir out"}) {
    Succeed("mkdir -p out && : >target && ln -sf ../target out/output_0.npy");
    Succeed(std::string(command) + " && test -L out/output_0.npy && test -s target");
  }
}

}  // namespace
}  // namespace kiln
