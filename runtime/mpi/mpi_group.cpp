// The ProcessGroup of MPI.
#include <accrue/mpi.h>

#include <new>
#include <thread>

#include "runtime/core/check.h"
#include "runtime/mpi/library.h"
#include "runtime/tensor/random.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {
namespace {

using detail::mpi::Library;

class MpiGroup final : public ProcessGroup {
 public:
  MpiGroup() {
    library_.join(group_);
    detail::set_job_rank(library_.rank());
  }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  ~MpiGroup() override {
    library_.leave(group_, !requests_.empty());
    // MPI may yet write to the tensors of unfinished sums.
    if (!requests_.empty())
      static_cast<void>(new (std::nothrow) std::vector<Tensor>(std::move(in_flight_)));
  }

  int rank() const override { return library_.rank(); }
  int size() const override { return library_.size(); }

  void start_sum(const Tensor& values) override {
    constexpr const char* kOp = "ProcessGroup::start_sum";
    const detail::TensorImpl& self = detail::strided_impl(kOp, values);
    ACCRUE_CHECK(self.device.is_cpu() && self.contiguous &&
                     (self.dtype == kFloat32 || self.dtype == kFloat64),
                 kOp, ": needs a contiguous float32 or float64 tensor on the CPU, not ",
                 detail::Describe{values}, ".");
    detail::before_write(self);
    const Library::Lock turn = library_.lock(kOp);
    in_flight_.push_back(values);
    self.storage->bump_version();
    constexpr std::int64_t kPiece = 1 << 30;  // MPI counts in int.
    for (std::int64_t first = 0; first < self.count; first += kPiece) {
      ACCRUE_MPI(MPI_Iallreduce, MPI_IN_PLACE, self.data + first * elementSize(self.dtype),
                 static_cast<int>(std::min(kPiece, self.count - first)),
                 self.dtype == kFloat32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, group_.comm,
                 &requests_.emplace_back(MPI_REQUEST_NULL));
      ++group_.sums;
    }
  }

  void poll() override {
    if (requests_.empty()) return;
    int done = 0;
    {
      const Library::Lock turn = library_.lock("ProcessGroup::poll");
      ACCRUE_MPI(MPI_Testall, static_cast<int>(requests_.size()), requests_.data(), &done,
                 MPI_STATUSES_IGNORE);
    }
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
  void check_nobody_left() {
    constexpr const char* kOp = "ProcessGroup::finish";
    const Library::Lock turn = library_.lock(kOp);
    library_.read_notices();
    const auto& first = group_.first_to_leave;
    ACCRUE_CHECK(!first || first->sums >= group_.sums, kOp, ": rank ", first->rank,
                 " has left the group, while rank ", rank(),
                 " is waiting for it. Every rank must end the same number of windows.");
  }

  Library& library_ = Library::get();
  Library::Group group_;
  std::vector<MPI_Request> requests_;
  std::vector<Tensor> in_flight_;
};

}  // namespace

std::shared_ptr<ProcessGroup> mpi_world() { return std::make_shared<MpiGroup>(); }

}  // namespace accrue
