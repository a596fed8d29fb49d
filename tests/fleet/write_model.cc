// write_model SEED CHANNELS PAIRS prints the file of SmallModel.

#include <iostream>
#include <string>

#include "tests/service/models.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::cout << kiln::SmallModel(std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3]));
}
