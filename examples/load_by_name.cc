// Gets a published model from a server, or from the cache if it has it, and runs it on the bytes of
// standard input. Writes those of the first output.
#include <chrono>
#include <iostream>
#include <kiln/client.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: load_by_name HOST:PORT CACHE_DIR NAME <IN >OUT");
  kiln::sdk::Client client(argv[1], argv[2]);
  kiln::sdk::LoadOptions options;
  options.settings.timeout = 60;
  options.on_progress = [](uint64_t done, uint64_t total) {
    std::cerr << "\r" << done << " of " << total << " bytes";
  };
  kiln::sdk::Model model = client.Load(argv[3], options);

  std::vector<char> input(model.inputs().at(0).bytes);
  std::vector<char> output(model.outputs().at(0).bytes);
  model.BindInput(0, kiln::sdk::CpuMemory(input));
  model.BindOutput(0, kiln::sdk::CpuMemory(output));
  if (!std::cin.read(input.data(), input.size()))
    throw std::runtime_error("the input is too short");
  model.Run(std::chrono::seconds(60));
  std::cout.write(output.data(), output.size());
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
