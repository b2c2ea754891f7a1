// What a back end that checks programs is told about memory, beyond the work that it is given.
#pragma once

#include "runtime/device/backend.h"

namespace accrue::detail {

/// `data` is the start of a block of the cache, except where a size comes with it.
class AccessChecker {
 public:
  /// Tensor::record_stream. Returns whether the allocator has to defer the memory's reuse.
  virtual bool record_stream(void* data, Queue queue) = 0;
  /// Backend::query, asked only to learn whether the work before `event` has finished with `data`.
  virtual bool finished_with(void* event, void* data, std::size_t bytes) = 0;
  /// Backend::wait, made only to reuse memory. It orders nothing for the program.
  virtual void wait_for_memory(Queue queue, void* event) = 0;
  /// The next user of this free memory comes after all that `stream` has queued.
  virtual void on_hand_over(Stream stream, void* data, std::size_t bytes) = 0;
  /// The block has been given to a new tensor, for use on `home`. May throw to refuse it.
  virtual void on_assign(const char* op, void* data, std::size_t bytes, Stream home) = 0;
  /// The block is about to go back to the cache.
  virtual void on_release(void* data) noexcept = 0;
  virtual void on_label(const void* data, std::size_t bytes, std::string_view label) = 0;
  virtual void on_host_access(std::string_view op, const kernel::Call& uses) = 0;
  /// A number for the caller's place in the program, to come back in an Activity.
  virtual std::uint32_t call_site() = 0;

 protected:
  ~AccessChecker() = default;
};

}  // namespace accrue::detail
