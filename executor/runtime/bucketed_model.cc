#include "executor/runtime/bucketed_model.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

class BucketedModel final : public Model {
 public:
  BucketedModel(std::unique_ptr<Model> whole, std::vector<std::unique_ptr<Model>> buckets)
      : whole_(*whole), models_(std::move(buckets)), ready_(&whole_), latest_(&whole_) {
    models_.insert(models_.begin(), std::move(whole));
    for (const IoDefinition& input : inputs()) given_.push_back({input.shape});
  }

  const std::vector<IoDefinition>& inputs() const override { return whole_.inputs(); }
  const std::vector<IoDefinition>& outputs() const override { return whole_.outputs(); }
  MemoryUse memory() const override { return whole_.memory(); }

  absl::StatusOr<std::unique_ptr<Model>> OpenEntryPoint(const std::string& name) override {
    return whole_.OpenEntryPoint(name);
  }

  absl::Status BindInput(int index, const TensorObject& object) override {
    const std::lock_guard lock(mutex_);
    KILN_RETURN_IF_ERROR(ForEach([&](Model& model) { return model.BindInput(index, object); }));
    given_[index].tensor.reset();
    return absl::OkStatus();
  }

  absl::Status BindOutput(int index, const TensorObject& object) override {
    const std::lock_guard lock(mutex_);
    return ForEach([&](Model& model) { return model.BindOutput(index, object); });
  }

  absl::Status SetInputShape(int index, std::span<const int64_t> shape) override {
    const std::lock_guard lock(mutex_);
    Model& model = ModelFor(index, shape);
    KILN_RETURN_IF_ERROR(model.SetInputShape(index, shape));
    Given& given = given_[index];
    if (!std::ranges::equal(shape, given.shape)) given.tensor.reset();
    std::ranges::copy(shape, given.shape.begin());
    return Prepare(model, index);
  }

  absl::Status SetInput(int index, const Tensor& tensor) override {
    const std::lock_guard lock(mutex_);
    Model& model = ModelFor(index, tensor.shape);
    KILN_RETURN_IF_ERROR(model.SetInput(index, tensor));
    if (!inputs()[index].bounded_axes.empty()) given_[index].shape = tensor.shape;
    given_[index].tensor = tensor;
    return Prepare(model, index);
  }

  absl::Status GetOutputShape(int index, std::span<int64_t> shape) override {
    const std::lock_guard lock(mutex_);
    return latest_->GetOutputShape(index, shape);
  }

  absl::StatusOr<Tensor> GetOutput(int index) override {
    const std::lock_guard lock(mutex_);
    return latest_->GetOutput(index);
  }

  absl::Status RunWithin(absl::Duration timeout) override {
    return Begin([&](Model& model) { return model.RunWithin(timeout); });
  }

  absl::Status StartBetween(const Semaphores& semaphores) override {
    return Begin([&](Model& model) { return model.StartBetween(semaphores); });
  }

  absl::Status StartFenced(int ready, int* done) override {
    return Begin([&](Model& model) { return model.StartFenced(ready, done); });
  }

  absl::StatusOr<Recording> Record(void* command_buffer) override {
    return whole_.Record(command_buffer);
  }

  absl::StatusOr<bool> Wait(absl::Duration timeout) override {
    const std::lock_guard lock(mutex_);
    return latest_->Wait(timeout);
  }

  void LimitWorkInFlight(uint32_t operations) override {
    for (const std::unique_ptr<Model>& model : models_) model->LimitWorkInFlight(operations);
  }

  absl::Status ResetState() override { return whole_.ResetState(); }

  absl::StatusOr<std::vector<OperationTime>> Profile(int runs) override {
    const std::lock_guard lock(mutex_);
    KILN_RETURN_IF_ERROR(GiveInputs(whole_));
    return whole_.Profile(runs);
  }

  absl::Status Poison() override {
    const std::lock_guard lock(mutex_);
    for (Given& given : given_) given.tensor.reset();
    return ForEach([](Model& model) { return model.Poison(); });
  }

  absl::Status RunOperation(int index) override { return whole_.RunOperation(index); }

  absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) override {
    return whole_.TimeOperation(index, repeats);
  }

 private:
  // What the app last said of an input. Its CPU memory is bound in every model.
  struct Given {
    Shape shape;
    std::optional<Tensor> tensor;
  };

  // The model of the latest run comes first, since only that one may refuse for being busy.
  template <typename Action>
  absl::Status ForEach(Action action) {
    KILN_RETURN_IF_ERROR(action(*latest_));
    for (const std::unique_ptr<Model>& model : models_) {
      if (model.get() != latest_) KILN_RETURN_IF_ERROR(action(*model));
    }
    return absl::OkStatus();
  }

  // The smallest that holds the inputs if that one has this shape. What none holds is for the whole
  // model to refuse.
  Model& ModelFor(int index, std::span<const int64_t> shape) const {
    const auto holds = [&](const std::unique_ptr<Model>& model) {
      for (int i = 0; i < std::ssize(given_); ++i) {
        const IoDefinition& input = model->inputs()[i];
        const std::span<const int64_t> asked = i == index ? shape : given_[i].shape;
        if (!input.bounded_axes.empty() &&
            !std::ranges::equal(asked, input.shape, std::less_equal())) {
          return false;
        }
      }
      return true;
    };
    const auto smallest = std::find_if(models_.rbegin(), models_.rend(), holds);
    return smallest == models_.rend() ? whole_ : **smallest;
  }

  absl::Status GiveInputs(Model& model, int skipped = -1) {
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (i == skipped) continue;
      const auto& [shape, tensor] = given_[i];
      KILN_RETURN_IF_ERROR(tensor ? model.SetInput(i, *tensor) : model.SetInputShape(i, shape));
    }
    return absl::OkStatus();
  }

  // The model has that input already.
  absl::Status Prepare(Model& model, int index) {
    return std::exchange(ready_, &model) == &model ? absl::OkStatus() : GiveInputs(model, index);
  }

  template <typename Action>
  absl::Status Begin(Action action) {
    const std::lock_guard lock(mutex_);
    latest_ = ready_;
    return action(*latest_);
  }

  std::mutex mutex_;
  Model& whole_;
  // From the largest to the smallest.
  std::vector<std::unique_ptr<Model>> models_;
  std::vector<Given> given_;
  // The model that has all the inputs, and the one that has the outputs.
  Model* ready_;
  Model* latest_;
};

}  // namespace

std::unique_ptr<Model> WithBuckets(std::unique_ptr<Model> whole,
                                   std::vector<std::unique_ptr<Model>> buckets) {
  if (buckets.empty()) return whole;
  return std::make_unique<BucketedModel>(std::move(whole), std::move(buckets));
}

}  // namespace kiln
