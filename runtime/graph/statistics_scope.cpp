#include "runtime/graph/statistics_scope.h"

#include <algorithm>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

ACCRUE_THREAD_LOCAL StatisticsScope* innermost_scope = nullptr;
ACCRUE_THREAD_LOCAL std::string_view unscoped_batch_norm;

StatisticsScope::StatisticsScope(Updates updates)
    : updates_(updates), outer_(std::exchange(innermost_scope, this)) {}

StatisticsScope::~StatisticsScope() { innermost_scope = outer_; }

// Last to first, since two of the tensors may be views of the same elements.
void StatisticsScope::undo(const char* op) {
  for (; !originals_.empty(); originals_.pop_back()) {
    const auto& [place, statistic, values] = originals_.back();
    claim(statistic);
    claim(values);
    before_write(impl(statistic));
    copy(op, statistic, values);
    impl(statistic).storage->bump_version();
  }
}

bool StatisticsScope::is_any_open() { return innermost_scope != nullptr; }

bool StatisticsScope::allows_update(const char* op, TensorList statistics) {
  for (const StatisticsScope* scope = innermost_scope; scope; scope = scope->outer_) {
    if (scope->updates_ == Updates::Skipped) return false;
  }
  for (const Tensor& statistic : statistics) {
    if (!statistic.defined()) continue;
    const Revision place = Revision::of(statistic).place();
    Tensor values;
    for (StatisticsScope* scope = innermost_scope; scope; scope = scope->outer_) {
      if (std::ranges::count(scope->originals_, place, &Original::place) > 0) continue;
      if (!values.defined()) values = duplicate(op, statistic, statistic.dtype());
      scope->originals_.push_back({place, alias(impl(statistic)), values});
    }
  }
  return true;
}

void StatisticsScope::note_batch_norm(std::string_view name) {
  if (!innermost_scope) unscoped_batch_norm = name;
  for (StatisticsScope* scope = innermost_scope; scope; scope = scope->outer_) {
    if (scope->batch_norm_.empty()) scope->batch_norm_ = name;
  }
}

std::string_view StatisticsScope::take_unscoped_batch_norm() {
  return std::exchange(unscoped_batch_norm, {});
}

void fail_split_invariance(const char* op, std::string_view batch_norm) {
  fail({op, ": the gradient cannot be split-invariant: ", batch_norm, kMixesSamples,
        ". Put it in eval mode, or use group norm."});
}

}  // namespace accrue::detail
