// MPI itself, which all groups share.
#pragma once

#include <mpi.h>

#include <map>
#include <mutex>
#include <optional>

#include "runtime/core/mutex.h"

namespace accrue::detail::mpi {

void check(int status, const char* call);

#define ACCRUE_MPI(function, ...) ::accrue::detail::mpi::check(function(__VA_ARGS__), #function)

/// A rank that leaves a group tells the others how many sums it took part in, since one that waits
/// for a later sum would wait for ever. These notices have one communicator for all groups: that of
/// a group is freed with it, and MPI may give its unread messages to the next.
///
/// Threads take turns in MPI, under `lock`, so no call that waits for another rank is made with it.
class Library {
 public:
  using Lock = std::unique_lock<Mutex>;

  struct Departure {
    std::int64_t sums;
    int rank;
  };
  /// What the library must know of a group. Ranks make their groups in one order.
  struct Group {
    std::int64_t number = 0;
    MPI_Comm comm = MPI_COMM_NULL;
    std::int64_t sums = 0;                    ///< That this rank has started.
    std::optional<Departure> first_to_leave;  ///< The rank that took part in the fewest.
  };

  static Library& get();

  /// It is an error if MPI has been finalised.
  Lock lock(const char* op);
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Starts MPI if need be, and gives the group its communicator.
  void join(Group& group);
  /// After the last group, it finalises an MPI that it started, unless one left unfinished sums.
  void leave(Group& group, bool has_unfinished_sums) noexcept;
  /// Under the lock.
  void read_notices();

 private:
  void start();
  void send_notice(std::int64_t group, std::int64_t sums) const;
  static int on_finalize(MPI_Comm comm, int key, void* library, void* extra);

  Mutex mutex_;
  Mutex join_mutex_;
  MPI_Comm notices_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  bool finalizes_ = false;
  bool allows_threads_ = false;
  std::int64_t groups_made_ = 0;
  std::map<std::int64_t, Group*> groups_;
  std::map<int, std::int64_t> ended_;  // Ranks that have finalised MPI, and the groups each made.
};

}  // namespace accrue::detail::mpi
