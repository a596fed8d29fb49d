#pragma once

#include <cstdint>
#include <string>

namespace kiln {

// Pairs of convolutions, as a .tflite file. Models of one size differ only in their weights.
std::string SmallModel(uint32_t seed = 0, int64_t channels = 8, int pairs = 1);

// Three products of any number of rows with matrices of kMatrixBytes each.
std::string MatricesModel();
inline constexpr int64_t kMatrixWidth = 512;
inline constexpr uint64_t kMatrixBytes = 4 * kMatrixWidth * kMatrixWidth;

// Signatures on a variable `total` of [1, 64], which starts as all 100, and a matrix W:
//   add(x)      the first subgraph; adds x to the total, and gives x W
//   project(x)  gives x W + total, for any number of rows
//   read()      gives the total
//   store(x)    makes x the total, and gives nothing
//   broken(x)   has the operator Frobnicate
std::string SignaturesModel();
inline constexpr int64_t kSignatureWidth = 64;

// Squares an int64 [1], so that its output needs high words.
std::string WideSquareModel();

}  // namespace kiln
