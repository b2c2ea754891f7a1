// The members of an options class.
#pragma once

#include <utility>

/// Declares a setting with an optional default: `name(value)` sets it and can be chained, and
/// `name()` reads it.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name.
#define ACCRUE_SETTING(Type, name, ...)                 \
 private:                                               \
  Type name##_{__VA_ARGS__};                            \
                                                        \
 public:                                                \
  auto& name(Type value) {                              \
    name##_ = std::move(value);                         \
    return *this;                                       \
  }                                                     \
  const Type& name() const noexcept { return name##_; } \
  Type& name() noexcept { return name##_; }             \
  static_assert(true)
// NOLINTEND(bugprone-macro-parentheses)
