// The ProcessGroup of MPI.
#include <accrue/mpi.h>
#include <mpi.h>

#include <exception>
#include <thread>

#include <new>
#include "runtime/core/check.h"
#include "runtime/core/mutex.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {
namespace {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  detail::fail({"mpi_world: ", call, " failed: ", std::string_view(text, length), "."});
}

#define ACCRUE_MPI(function, ...) check(function(__VA_ARGS__), #function)

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

/// MPI itself, which groups share.
class Library {
 public:
  static std::shared_ptr<Library> get() {
    static constinit detail::Mutex mutex;
    const std::lock_guard lock(mutex);
    static auto* const known = new std::weak_ptr<Library>;  // It outlives static objects.
    std::shared_ptr<Library> library = known->lock();
    if (!library) *known = library = std::make_shared<Library>();
    return library;
  }

  Library() {
    ACCRUE_CHECK(!is_finalized(),
                 "mpi_world: MPI has been finalised, and cannot start again. Keep a group alive.");
    int initialized = 0;
    int provided = 0;
    MPI_Initialized(&initialized);
    finalizes = initialized == 0;
    if (finalizes) ACCRUE_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  ~Library() {
    if (finalizes && !is_finalized()) MPI_Finalize();
  }

  /// Finalising waits for all ranks. A rank that exits without it has mpirun end the job.
  bool finalizes = false;
};

class MpiGroup final : public ProcessGroup {
 public:
  MpiGroup() {
    ACCRUE_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &comm_);
    ACCRUE_MPI(MPI_Comm_set_errhandler, comm_, MPI_ERRORS_RETURN);
    ACCRUE_MPI(MPI_Comm_rank, comm_, &rank_);
    ACCRUE_MPI(MPI_Comm_size, comm_, &size_);
  }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  // Tells each rank how many sums this one took part in. One that waits for a later sum would
  // otherwise wait for ever.
  ~MpiGroup() override {
    if (is_finalized()) return;
    for (int other = 0; other < size_; ++other) {
      if (other != rank_) MPI_Send(&started_, 1, MPI_INT64_T, other, kLeaving, comm_);
    }
    if (std::uncaught_exceptions() > 0 || !requests_.empty()) library_->finalizes = false;
    // MPI may yet write to the tensors of unfinished sums.
    if (!requests_.empty())
      static_cast<void>(new (std::nothrow) std::vector<Tensor>(std::move(in_flight_)));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void start_sum(const Tensor& values) override {
    constexpr const char* kOp = "ProcessGroup::start_sum";
    const detail::TensorImpl& self = detail::strided_impl(kOp, values);
    ACCRUE_CHECK(self.device.is_cpu() && self.contiguous &&
                     (self.dtype == kFloat32 || self.dtype == kFloat64),
                 kOp, ": needs a contiguous float32 or float64 tensor on the CPU, not ",
                 detail::Describe{values}, ".");
    detail::before_write(self);
    in_flight_.push_back(values);
    self.storage->bump_version();
    constexpr std::int64_t kPiece = 1 << 30;  // MPI counts in int.
    for (std::int64_t first = 0; first < self.count; first += kPiece) {
      ACCRUE_MPI(MPI_Iallreduce, MPI_IN_PLACE, self.data + first * elementSize(self.dtype),
                 static_cast<int>(std::min(kPiece, self.count - first)),
                 self.dtype == kFloat32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, comm_,
                 &requests_.emplace_back(MPI_REQUEST_NULL));
      ++started_;
    }
  }

  void poll() override {
    int done = 0;
    ACCRUE_MPI(MPI_Testall, static_cast<int>(requests_.size()), requests_.data(), &done,
               MPI_STATUSES_IGNORE);
    if (done == 0) return;
    requests_.clear();
    in_flight_.clear();
  }

  void finish() override {
    for (poll(); !requests_.empty(); poll()) {
      check_nobody_left();
      std::this_thread::yield();
    }
  }

 private:
  static constexpr int kLeaving = 1;

  void check_nobody_left() {
    int arrived = 0;
    MPI_Status status;
    ACCRUE_MPI(MPI_Iprobe, MPI_ANY_SOURCE, kLeaving, comm_, &arrived, &status);
    if (arrived != 0) {
      std::int64_t sums = 0;
      ACCRUE_MPI(MPI_Recv, &sums, 1, MPI_INT64_T, status.MPI_SOURCE, kLeaving, comm_,
                 MPI_STATUS_IGNORE);
      first_to_leave_ = std::min(first_to_leave_, {sums, status.MPI_SOURCE});
    }
    ACCRUE_CHECK(first_to_leave_.first >= started_, "ProcessGroup::finish: rank ",
                 first_to_leave_.second, " has left the group, while rank ", rank_,
                 " is waiting for it. Every rank must end the same number of windows.");
  }

  const std::shared_ptr<Library> library_ = Library::get();
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::int64_t started_ = 0;
  std::pair<std::int64_t, int> first_to_leave_{INT64_MAX, -1};
  std::vector<MPI_Request> requests_;
  std::vector<Tensor> in_flight_;
};

}  // namespace

std::shared_ptr<ProcessGroup> mpi_world() { return std::make_shared<MpiGroup>(); }

}  // namespace accrue
