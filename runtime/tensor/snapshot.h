// Keeping a tensor's present values without copying them.
#pragma once

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Shares a strided tensor's memory until that is about to be written, and only then copies it.
/// Memory that the program can write unseen, through a pointer, is copied at once.
class Snapshot {
 public:
  Snapshot(const char* op, const Tensor& tensor);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  struct Values {
    Tensor tensor;  ///< Without history, and ready for the current stream.
    /// What its version must be. Another means a write that did not call Storage::before_write.
    std::uint64_t version;
  };
  Values values() const;

 private:
  friend class Storage;

  void unlink();

  const char* op_;
  Values values_;
  bool is_copy_;
  // In the list of the storage that it shares.
  std::atomic<Snapshot*> next_ = nullptr;
  std::atomic<Snapshot*>* link_ = nullptr;
};

}  // namespace accrue::detail
