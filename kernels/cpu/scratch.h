// Working memory that each thread keeps between calls, so that a warm call never allocates.
#pragma once

#include <cstdint>

#include "kernels/api.h"

namespace accrue::detail::kernel::cpu {

/// A thread has one block for each use. The calling thread runs tiles too, hence the two.
enum class ScratchUse : std::uint8_t {
  Call,  ///< Taken before a parallel_for, and shared by its tiles.
  Tile,  ///< Taken inside a tile, and private to it.
};

/// Null if memory is short.
void* scratch_bytes(ScratchUse use, std::int64_t bytes) noexcept;

/// The blocks of a team's workers. The thread that leads the team owns them, since nothing can wait
/// for a worker to end, and it must not then run the destructors of a plug-in that is unloading.
class TeamScratch {
 public:
  /// The calling thread's.
  static TeamScratch& reserve(int threads);

  /// While it lives, the thread uses the blocks of that member. Member 0 keeps its own.
  class Loan {
   public:
    Loan(TeamScratch& team, int member);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();
  };
};

/// Uninitialised room for `count` elements, aligned to 64 bytes. It lasts until this thread next
/// asks for the same use.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count, ScratchUse use = ScratchUse::Call) {
    if (__builtin_mul_overflow(count, std::int64_t{sizeof(T)}, &bytes_)) bytes_ = INT64_MAX;
    data_ = static_cast<T*>(scratch_bytes(use, bytes_));
  }

  explicit operator bool() const { return data_ != nullptr; }
  T* data() const { return data_; }
  /// What a kernel returns if this is false.
  Status failure() const { return {Status::OutOfMemory, bytes_}; }

 private:
  std::int64_t bytes_;
  T* data_;
};

}  // namespace accrue::detail::kernel::cpu
