// Checking errors and warnings.
#pragma once

#include <accrue/error.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/function_ref.h"

/// Expects `statement` to throw an accrue::Error whose text contains each of the other arguments.
#define EXPECT_ERROR(statement, ...) \
  EXPECT_TRUE(::accrue::test::fails_with([&] { statement; }, {__VA_ARGS__}))

namespace accrue::test {

::testing::AssertionResult fails_with(detail::FunctionRef<void()> action,
                                      std::initializer_list<std::string_view> pieces);

/// Collects every thread's warnings while it lives, including those usually given only once.
class Warnings {
 public:
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings();

  std::vector<std::string> messages() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
  WarningHandler previous_;
};

}  // namespace accrue::test
