#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace kiln {

// Read-only bytes that stay where they are until the last copy of this object is gone.
class SharedBytes {
 public:
  SharedBytes() = default;
  explicit SharedBytes(std::string bytes) {
    const auto owned = std::make_shared<const std::string>(std::move(bytes));
    owner_ = owned;
    view_ = *owned;
  }
  // Without an owner, the caller sees to it that the bytes last.
  SharedBytes(std::shared_ptr<const void> owner, std::string_view view)
      : owner_(std::move(owner)), view_(view) {}

  std::string_view view() const { return view_; }
  size_t size() const { return view_.size(); }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // Shorter, or empty, if the bytes end sooner.
  SharedBytes Slice(size_t offset, size_t size) const {
    return {owner_, offset > view_.size() ? std::string_view() : view_.substr(offset, size)};
  }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

}  // namespace kiln
