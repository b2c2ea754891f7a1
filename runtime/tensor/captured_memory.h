// The tensors that a graph uses, apart from its own temporaries.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/device/platform.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

/// A graph holds addresses. This keeps that memory alive, notices a tensor that leaves it, and does
/// for each launch of the graph what the operations in it would have done.
class CapturedMemory {
 public:
  /// Of a strided tensor. One on the CPU has become a constant of the graph.
  void note(const TensorImpl& tensor, bool writes);
  /// `result` is a new handle to the memory of `source`, which the function has thereby used.
  void note_alias(const TensorImpl& source, const TensorImpl& result);
  /// For a handle that is not the program's, and so may go away.
  void note_own(const TensorImpl& tensor) { own_handles_.insert(&tensor); }
  /// Whether the tensor came into being inside the capture.
  bool is_own(const TensorImpl& tensor) const;
  /// To be called as memory of a graph's pool is freed, on any thread.
  static void on_free(Storage& storage) noexcept;
  /// Ends the capture. It is an error if the function has assigned to a tensor that it used.
  void seal(const char* op, const CachingAllocator& pool);

  /// It is an error if the graph would not see a tensor as the function now would.
  void check(const char* op) const;
  /// Orders the current stream after other streams' uses, and raises the versions of what is
  /// written.
  void before_launch() const;
  void after_launch(Platform& platform, Stream stream) const;

 private:
  struct Block {
    Tensor bytes;  ///< The whole storage.
    bool is_written;
  };
  struct Handle {
    Tensor tensor;
    Revision seen;
    bool wants_grad;
  };

  static Revision relied_on(const Tensor& tensor);
  void watch(const TensorImpl& tensor);
  void keep(Ref<Storage> storage, Device device, bool writes);

  std::vector<Block> blocks_;
  std::vector<MemoryRange> ranges_;
  std::vector<Handle> handles_;
  std::unordered_map<const Storage*, std::size_t> known_blocks_;
  std::unordered_set<const TensorImpl*> known_handles_;
  std::unordered_set<const TensorImpl*> own_handles_;
};

/// Not null while this thread captures.
ACCRUE_THREAD_LOCAL inline CapturedMemory* captured_memory = nullptr;

}  // namespace accrue::detail
