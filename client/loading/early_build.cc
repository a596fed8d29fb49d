#include "client/loading/early_build.h"

#include <utility>

namespace kiln {

void EarlyBuild::Start(std::string head) {
  Await();
  thread_ = std::jthread([this, head = std::move(head)] {
    const std::string name = Digest::Of(head).Hex();
    const auto set_crashes = [&](uint32_t count) {
      return cache_.ChangeNote<notes::Proof>(name,
                                             [&](notes::Proof& note) { note.set_crashes(count); });
    };
    if (cache_.ReadNote<notes::Proof>(name).crashes() > 0 || !set_crashes(1).ok()) return;
    build_(head).IgnoreError();
    set_crashes(0).IgnoreError();
  });
}

}  // namespace kiln
