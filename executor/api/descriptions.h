#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "executor/runtime/model.h"
#include "kiln/executor.h"

// Parts of a plan as the C API's structs, with the memory that those point into.
namespace kiln {

class TensorDescriptions {
 public:
  explicit TensorDescriptions(const EntryPoint& entry);
  TensorDescriptions(const TensorDescriptions&) = delete;
  TensorDescriptions& operator=(const TensorDescriptions&) = delete;

  // Null if there is none.
  const kiln_tensor* Find(int32_t side, size_t index) const;

 private:
  kiln_tensor Describe(const IoDefinition& io, const std::vector<Dimension>& dimensions);

  std::deque<std::string> names_;
  std::deque<Shape> shapes_;
  std::deque<TensorMeaning> meanings_;
  std::deque<std::vector<const char*>> lists_;
  std::array<std::vector<kiln_tensor>, 2> sides_;
};

class SignatureDescriptions {
 public:
  explicit SignatureDescriptions(const Plan& plan);
  SignatureDescriptions(const SignatureDescriptions&) = delete;
  SignatureDescriptions& operator=(const SignatureDescriptions&) = delete;

  const kiln_signature* Find(size_t index) const {
    return index < signatures_.size() ? &signatures_[index] : nullptr;
  }
  const std::vector<EntryPoint>& entry_points() const { return entry_points_; }

 private:
  std::vector<EntryPoint> entry_points_;
  std::vector<kiln_signature> signatures_;
};

class OperationDescriptions {
 public:
  explicit OperationDescriptions(const EntryPoint& entry);
  OperationDescriptions(const OperationDescriptions&) = delete;
  OperationDescriptions& operator=(const OperationDescriptions&) = delete;

  const kiln_operation* Find(size_t index) const {
    return index < operations_.size() ? &operations_[index] : nullptr;
  }
  // One for each operation.
  void SetTimes(const std::vector<OperationTime>& times);

 private:
  std::deque<std::string> texts_;
  std::vector<kiln_operation> operations_;
};

}  // namespace kiln
