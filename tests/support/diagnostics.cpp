// Checking errors and warnings.
#include "tests/support/diagnostics.h"

#include <utility>

namespace accrue::test {

::testing::AssertionResult fails_with(detail::FunctionRef<void()> action,
                                      std::initializer_list<std::string_view> pieces) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    for (std::string_view piece : pieces) {
      if (message.find(piece) == std::string_view::npos) {
        return ::testing::AssertionFailure() << "no \"" << piece << "\" in: " << message;
      }
    }
    return ::testing::AssertionSuccess() << message;
  } catch (const std::exception& other) {
    return ::testing::AssertionFailure() << "not an accrue::Error: " << other.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

Warnings::Warnings()
    : previous_(set_warning_handler([this](std::string_view message) {
        const std::lock_guard lock(mutex_);
        messages_.emplace_back(message);
      })) {
  set_warn_always(true);
}

Warnings::~Warnings() {
  set_warn_always(false);
  set_warning_handler(std::move(previous_));
}

std::vector<std::string> Warnings::messages() const {
  const std::lock_guard lock(mutex_);
  return messages_;
}

}  // namespace accrue::test
