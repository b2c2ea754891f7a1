// Checking that the ranks of a group are about to do the same sums.
#pragma once

#include <accrue/train.h>

#include <string>

#include "runtime/core/check.h"

namespace accrue::detail {

/// What one rank is about to do, as a list of facts that must be the same on all.
class Agreement {
 public:
  /// `topic` completes "the ranks differ in", and `fact` completes "rank 0 has".
  void add(const char* topic, std::initializer_list<Piece> fact);

  /// Every rank must call it. If they differ, each gets an error that names the first difference.
  /// Otherwise it takes one small sum, and returns whether any rank raised the `flag`.
  bool check(const char* op, ProcessGroup& group, bool flag = false) const;

 private:
  std::string text_;
};

}  // namespace accrue::detail
