// Keeping a tensor's present values without copying them.
#pragma once

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Shares a strided tensor's memory until that is about to be written, and only then copies it.
/// Memory that the program can write unseen, through a pointer, is copied at once.
///
/// The program knows nothing of the reader, so a writer is ordered after it here, whichever thread
/// and stream the two are on.
class Snapshot {
 public:
  Snapshot(const char* op, const Tensor& tensor);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  struct Values {
    /// Without history, and ready for the current stream. A writer waits until this handle is gone,
    /// so hold it only while you queue the work that reads it.
    Tensor tensor;
    /// What its version must be. Another means a write that did not call `before_write`.
    std::uint64_t version;
  };
  Values values() const;

  /// The slow paths of the two functions below.
  static void part_from(const TensorImpl& written);
  static void part_from_exposed(const TensorImpl& exposed);

 private:
  void unlink();

  const char* op_;
  Values values_;
  bool is_copy_;
  // In the list of the storage that it shares.
  std::atomic<Snapshot*> next_ = nullptr;
  std::atomic<Snapshot*>* link_ = nullptr;
};

/// To be called before work that writes a tensor is queued on the current stream.
inline void before_write(const TensorImpl& tensor) {
  if (tensor.storage->concerns_snapshots()) [[unlikely]]
    Snapshot::part_from(tensor);
}

/// To be called before the program gets a tensor's address.
inline void expose(const TensorImpl& tensor) {
  if (tensor.storage->is_exposed()) return;
  if (tensor.storage->concerns_snapshots()) Snapshot::part_from_exposed(tensor);
  tensor.storage->set_exposed();
}

/// A copy of a strided tensor that is broadcast along the same dimensions.
Tensor compact_copy(const char* op, const Tensor& tensor);

}  // namespace accrue::detail
