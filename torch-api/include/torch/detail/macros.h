// libtorch's macros. A failed check throws accrue::Error, whose message is the printed arguments.
#pragma once

#include <accrue/error.h>
#include <torch/detail/spellings.h>

// The PyTorch release whose behaviour accrue follows.
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 13
#define TORCH_VERSION_PATCH 0
#define TORCH_VERSION "2.13.0"

#define TORCH_API

namespace accrue::detail {

template <class... Parts>
[[noreturn]] void fail_check(const char* condition, const Parts&... parts) {
  throw Error(sizeof...(parts) > 0 ? c10::str(parts...) : condition);
}

}  // namespace accrue::detail

// A statement that needs no semicolon, as in libtorch.
#define TORCH_CHECK(condition, ...)                                                   \
  if (!(condition)) {                                                                 \
    ::accrue::detail::fail_check(__FILE__ ": " #condition " is false." __VA_OPT__(, ) \
                                     __VA_ARGS__);                                    \
  }
#define TORCH_INTERNAL_ASSERT(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ASSERT(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ASSERTM(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ERROR(...) throw ::accrue::Error(::c10::str(__VA_ARGS__))

#define TORCH_WARN(...) ::accrue::detail::report_warning(::c10::str(__VA_ARGS__));
#define TORCH_WARN_ONCE(...)                                                                    \
  {                                                                                             \
    [[maybe_unused]] static const bool warned = [&] { TORCH_WARN(__VA_ARGS__) return true; }(); \
  }

/// Declares a setting of an options class. `= value` may follow.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name.
#define TORCH_ARG(Type, name)                           \
 public:                                                \
  auto name(Type value)->decltype(*this) {              \
    name##_ = std::move(value);                         \
    return *this;                                       \
  }                                                     \
  const Type& name() const noexcept { return name##_; } \
  Type& name() noexcept { return name##_; }             \
                                                        \
 private:                                               \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)
