#include "runtime/mpi/library.h"

#include <exception>
#include <thread>

#include "kernels/unload.h"
#include "runtime/core/check.h"
#include "runtime/core/no_destroy.h"

namespace accrue::detail::mpi {
namespace {

constexpr const char* kWorld = "mpi_world";
/// The group of a rank's last notice, which says how many groups it made.
constexpr std::int64_t kAllGroups = -1;

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

}  // namespace

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail({kWorld, ": ", call, " failed: ", std::string_view(text, length), "."});
}

Library& Library::get() {
  static NoDestroy<Library> library;
  return *library;
}

Library::Lock Library::lock(const char* op) {
  Lock lock(mutex_);
  ACCRUE_CHECK(!is_finalized(), op, ": MPI has been finalised.");
  int is_main = 1;
  if (!allows_threads_) MPI_Is_thread_main(&is_main);
  if (is_main == 0) {
    ACCRUE_WARN_ONCE(op,
                     ": MPI was initialised for its main thread alone, and this is another. "
                     "accrue's calls take turns, but MPI promises nothing. Ask MPI_Init_thread for "
                     "MPI_THREAD_SERIALIZED or more.");
  }
  return lock;
}

void Library::start() {
  stay_loaded();  // MPI_Finalize calls back.
  int initialized = 0;
  int provided = 0;
  MPI_Initialized(&initialized);
  finalizes_ = initialized == 0;
  if (finalizes_) ACCRUE_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  ACCRUE_MPI(MPI_Query_thread, &provided);
  allows_threads_ = provided >= MPI_THREAD_SERIALIZED;
  ACCRUE_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &rank_);
  ACCRUE_MPI(MPI_Comm_size, MPI_COMM_WORLD, &size_);
  ACCRUE_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &notices_);
  ACCRUE_MPI(MPI_Comm_set_errhandler, notices_, MPI_ERRORS_RETURN);
  // MPI_Finalize begins by deleting this communicator's attributes, whoever calls it.
  int key = 0;
  ACCRUE_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  ACCRUE_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, this);
}

void Library::join(Group& group) {
  const std::lock_guard one_at_a_time(join_mutex_);
  ACCRUE_CHECK(!is_finalized(), kWorld,
               ": MPI has been finalised, and cannot start again. Keep a group alive.");
  if (notices_ == MPI_COMM_NULL) start();
  Lock turn = lock(kWorld);
  group.number = groups_made_++;
  groups_[group.number] = &group;
  try {
    // MPI writes the handle when the request completes, which after an error may be much later.
    auto* const comm = new MPI_Comm(MPI_COMM_NULL);
    MPI_Request request = MPI_REQUEST_NULL;
    ACCRUE_MPI(MPI_Comm_idup, MPI_COMM_WORLD, comm, &request);
    for (int done = 0; done == 0;) {
      read_notices();
      for (const auto& [other, made] : ended_) {
        ACCRUE_CHECK(made > group.number, kWorld, ": rank ", other,
                     " has finalised MPI, while rank ", rank_,
                     " is waiting for it to join a group.");
      }
      turn.unlock();
      std::this_thread::yield();
      turn.lock();
      ACCRUE_MPI(MPI_Test, &request, &done, MPI_STATUS_IGNORE);
    }
    group.comm = *std::unique_ptr<MPI_Comm>(comm);
    ACCRUE_MPI(MPI_Comm_set_errhandler, group.comm, MPI_ERRORS_RETURN);
  } catch (...) {
    groups_.erase(group.number);
    finalizes_ = false;
    throw;
  }
}

void Library::leave(Group& group, bool has_unfinished_sums) noexcept {
  const Lock turn(mutex_);
  groups_.erase(group.number);
  if (is_finalized()) return;
  send_notice(group.number, group.sums);
  if (!has_unfinished_sums) MPI_Comm_free(&group.comm);
  // Finalising waits for all ranks. A rank that exits without it has mpirun end the job.
  if (std::uncaught_exceptions() > 0 || has_unfinished_sums) finalizes_ = false;
  if (finalizes_ && groups_.empty()) MPI_Finalize();
}

// So short a message is sent at once.
void Library::send_notice(std::int64_t group, std::int64_t sums) const {
  const std::int64_t notice[] = {group, sums};
  for (int other = 0; other < size_; ++other) {
    if (other != rank_) MPI_Send(notice, 2, MPI_INT64_T, other, 0, notices_);
  }
}

void Library::read_notices() {
  while (true) {
    int arrived = 0;
    MPI_Status status;
    ACCRUE_MPI(MPI_Iprobe, MPI_ANY_SOURCE, 0, notices_, &arrived, &status);
    if (arrived == 0) return;
    std::int64_t notice[2] = {};
    ACCRUE_MPI(MPI_Recv, notice, 2, MPI_INT64_T, status.MPI_SOURCE, 0, notices_, MPI_STATUS_IGNORE);
    const auto [number, count] = notice;
    if (number == kAllGroups) ended_[status.MPI_SOURCE] = count;
    const auto found = groups_.find(number);
    if (found == groups_.end()) continue;
    std::optional<Departure>& first = found->second->first_to_leave;
    if (!first || count < first->sums) first = {count, status.MPI_SOURCE};
  }
}

// No other thread may be in MPI now. Reading every notice leaves MPI none to complain of, and
// finalising would wait for the other ranks anyway.
int Library::on_finalize(MPI_Comm /*comm*/, int /*key*/, void* library, void* /*extra*/) {
  Library& self = *static_cast<Library*>(library);
  for (const auto& [number, group] : self.groups_) self.send_notice(number, group->sums);
  self.send_notice(kAllGroups, self.groups_made_);
  try {
    for (self.read_notices(); std::ssize(self.ended_) + 1 < self.size_; self.read_notices()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  } catch (const std::exception&) {
    return MPI_ERR_OTHER;
  }
  return MPI_Comm_free(&self.notices_);
}

}  // namespace accrue::detail::mpi
