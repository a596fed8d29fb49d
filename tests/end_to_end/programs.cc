#include "tests/end_to_end/programs.h"

#include <sys/wait.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/cli/io/npy.h"
#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "plan_format/support/files.h"
#include "tests/end_to_end/models.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

std::string ReadLine(std::FILE* stream) {
  std::string line;
  for (int c = std::getc(stream); c != EOF && c != '\n'; c = std::getc(stream)) {
    line.push_back(static_cast<char>(c));
  }
  return line;
}

double RelativeError(const Tensor& got, const Tensor& want) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < want.As<float>().size(); ++i) {
    error = std::hypot(error, got.As<float>()[i] - want.As<float>()[i]);
    size = std::hypot(size, want.As<float>()[i]);
  }
  return error / size;
}

absl::StatusOr<std::vector<Tensor>> Interpret(const std::string& model, const std::string& npy) {
  KILN_ASSIGN_OR_RETURN(const Tensor array, DecodeNpy(npy));
  KILN_ASSIGN_OR_RETURN(const Tensor input, Convert(array, DataType::kFloat32));
  KILN_ASSIGN_OR_RETURN(const Graph graph,
                        ImportModel(model, {.input_shapes = {{"0", input.shape}}}));
  return Interpreter(graph).Run({&input, 1});
}

}  // namespace

ProgramTest::~ProgramTest() {
  if (server_ != nullptr) StopServer();
}

// The drivers' caches lie outside the folder, so that later tests are spared their compilers.
std::string ProgramTest::Script(const std::string& command) const {
  return absl::StrFormat(
      R"(PATH="$PWD/client/cli:$PWD/server:$PATH"; cd '%1$s'
         export XDG_CACHE_HOME='%1$s/cache' OCL_ICD_VENDORS=pocl.icd
         export POCL_CACHE_DIR='%2$s/pocl' MESA_SHADER_CACHE_DIR='%2$s/mesa'
         SERVER=%3$s
         %4$s)",
      folder_.string(), testing::TempDir(), server_address_, command);
}

ProgramTest::Outcome ProgramTest::Shell(const std::string& command) const {
  const int status = std::system(Script("{ " + command + "; } >stdout 2>stderr").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, Read("stdout"), Read("stderr")};
}

std::string ProgramTest::Succeed(const std::string& command) const {
  const Outcome outcome = Shell(command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.error;
  return outcome.out;
}

void ProgramTest::ExpectFailure(const std::string& command,
                                std::initializer_list<std::string> causes) const {
  SCOPED_TRACE(command);
  const Outcome outcome = Shell(command);
  EXPECT_EQ(outcome.status, 1);
  // Any further lines of a message are indented.
  EXPECT_THAT(outcome.error, testing::MatchesRegex("kiln(-admin)?: [^\n]+\n(  [^\n]+\n)*"));
  for (const std::string& cause : causes) EXPECT_THAT(outcome.error, HasSubstr(cause));
}

void ProgramTest::StartServer() {
  server_ =
      popen(Script("echo $$; exec kiln-server --listen ${SERVER:-127.0.0.1:0} --data data 2>>log")
                .c_str(),
            "r");
  server_pid_ = std::stoi(ReadLine(server_));
  const std::string greeting = ReadLine(server_);
  ASSERT_THAT(greeting, HasSubstr("listening on 127.0.0.1:"));
  server_address_ = greeting.substr(greeting.rfind(' ') + 1);
}

void ProgramTest::StopServer() {
  kill(server_pid_, SIGTERM);
  EXPECT_EQ(pclose(std::exchange(server_, nullptr)), 0);
}

void ProgramTest::Write(const std::string& name, std::string_view contents) const {
  EXPECT_OK(WriteFileAtomically(folder_ / name, contents));
}

std::string ProgramTest::Read(const std::string& name) const {
  const absl::StatusOr<std::string> contents = ReadFile(folder_ / name);
  EXPECT_OK(contents);
  return contents.value_or("");
}

void ProgramTest::WriteModel(const std::string& model, const Shape& input_shape) const {
  Write("model.tflite", model);
  Write("input.npy", EncodeNpy(Noise(input_shape)));
}

std::string ProgramTest::RunAndCompare(const std::string& command, double tolerance) const {
  SCOPED_TRACE(command);
  std::filesystem::remove_all(folder_ / "out");
  std::string report = Succeed(command + " --input input.npy --output-dir out --json");
  const auto compare = [&] {
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected,
                         Interpret(Read("model.tflite"), Read("input.npy")));
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_OK_AND_ASSIGN(const Tensor got,
                           DecodeNpy(Read(absl::StrCat("out/output_", i, ".npy"))));
      ASSERT_EQ(got.type, expected[i].type);
      ASSERT_EQ(got.shape, expected[i].shape);
      EXPECT_LE(RelativeError(got, expected[i]), tolerance) << "output " << i;
    }
  };
  compare();
  return report;
}

std::string JsonField(const std::string& json, const std::string& key) {
  const std::string opening = "\"" + key + "\": ";
  const size_t found = json.find(opening);
  if (found == std::string::npos) return "";
  const size_t begin = found + opening.size();
  if (json[begin] == '"') return json.substr(begin + 1, json.find('"', begin + 1) - begin - 1);
  return json.substr(begin, json.find_first_of(",\n", begin) - begin);
}

}  // namespace kiln
