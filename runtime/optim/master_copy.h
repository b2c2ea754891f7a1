// The float32 values that optimizers update in place of a half-precision parameter.
//
// The parameter always holds the rounding of its master copy. All of a parameter's optimizers
// share one master copy, so their small updates add up together. So do the optimizers of other
// tensors with the same elements, such as a weight that was tied with set_data.
//
// If the program modifies the parameter, each element that differs from the rounding of its master
// copy replaces it at the next update.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/core/function_ref.h"
#include "runtime/core/mutex.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

class MasterCopy {
 public:
  /// The values of all master copies, by a key that is equal for parameters with the same elements.
  using Directory = std::multimap<std::vector<std::int64_t>, Tensor>;

  /// The one that the parameter's other optimizers hold, or else a new one without values.
  static std::shared_ptr<MasterCopy> of(const Tensor& parameter);

  /// For `of` only.
  explicit MasterCopy(Tensor parameter) : parameter_(std::move(parameter)) {}
  MasterCopy(const MasterCopy&) = delete;
  MasterCopy& operator=(const MasterCopy&) = delete;
  ~MasterCopy() { leave(); }

  /// Undefined before the first update, and for a parameter that is not in half precision.
  const Tensor& values() const { return values_; }

  /// Gives the values the parameter's present device and sizes, and makes them if there are none.
  void follow(const char* op);
  /// The same, and then takes in the elements that the program has modified.
  void refresh(const char* op);
  /// Whether the parameter is known to be the rounding of the values.
  bool in_sync() const { return synced_ == Revision::of(parameter_); }
  /// Notes that the parameter is the rounding of the values, so that `refresh` need not compare.
  void mark_in_sync() {
    if (values_.defined()) synced_ = Revision::of(parameter_);
  }
  /// The values after a `refresh`, or the parameter itself if it needs none.
  const Tensor& current(const char* op) {
    refresh(op);
    return values_.defined() ? values_ : parameter_;
  }
  /// Lets `write` change `current` in place, and rounds the result into the parameter.
  void change(const char* op, FunctionRef<void(const Tensor&)> write);
  /// After `follow`: adds `alpha` times a sparse tensor to the parameter, and touches no other row.
  void add_rows(const char* op, const Tensor& rows, double alpha);

  /// The values, on the parameter's present device. Undefined if there are none, or it needs none.
  Tensor to_save(const char* op);
  /// Takes over saved values in the parameter's layout, for tied tensors too. If they are
  /// undefined, the next update starts from a tied tensor's, or else from the parameter.
  void restore(const char* op, const Tensor& saved);

 private:
  /// Enters the directory under the parameter's present elements, sharing any values found there.
  void attach(const char* op);
  void enter(const Tensor& values);
  void leave();
  void drop();

  Mutex mutex_;  // Threads that step one parameter at once race only on its numbers.
  const Tensor parameter_;
  Tensor values_;
  Revision synced_;
  std::optional<Directory::iterator> entry_;  // Set whenever there are values.
};

}  // namespace accrue::detail
