// The ProcessGroup of NCCL.
//
// Its communicator never blocks, and nor does the host on its stream: both are polled, with a
// deadline. A collective whose peer has gone would otherwise wait for ever. Between a sum's start
// and `finish`, the host may block on that collective elsewhere, as when CUDA loads a kernel or
// frees memory. A watchdog keeps the deadline for that stretch.
#include <accrue/nccl.h>
#include <accrue/ops.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <exception>
#include <future>
#include <thread>

#include "runtime/core/function_ref.h"
#include "runtime/device/capture.h"
#include "runtime/tensor/random.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kJoin = "nccl_group";

Device device_of_rank(Device device, int rank, int size) {
  ACCRUE_CHECK(rank >= 0 && rank < size, kJoin, ": there is no rank ", rank, " among ", size, ".");
  ACCRUE_CHECK(device.is_cuda(), kJoin, ": the device is ", device,
               ", but must be a GPU. Use mpi_world on any other.");
  if (!device.has_index()) device = Device(kCUDA, rank % std::max(device_count(kCUDA), 1));
  return device;
}

class NcclGroup final : public ProcessGroup {
 public:
  NcclGroup(const NcclId& id, int rank, int size, Device device, const NcclOptions& options)
      : rank_(rank),
        size_(size),
        timeout_(options.timeout_seconds),
        stream_(device_of_rank(device, rank, size)) {
    ACCRUE_CHECK(timeout_ > 0, kJoin, ": timeout_seconds is ", timeout_, ", but must be positive.");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    call(kJoin, [&] {
      return ncclCommInitRankConfig(&comm_, size, std::bit_cast<ncclUniqueId>(id), rank, &config);
    });
  }
  NcclGroup(const NcclGroup&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;

  ~NcclGroup() override {
    stop_watchdog();
    try {
      if (is_summing_ || std::uncaught_exceptions() > 0) abort();
      if (!comm_) return;
      call(kJoin, [&] { return ncclCommFinalize(comm_); });
      on_device(kJoin, [&] { ncclCommDestroy(comm_); });
    } catch (const std::exception&) {
      // The communicator has been aborted, or the program is exiting.
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  Device device() const override { return stream_.device(); }

  void start_sum(const Tensor& values) override {
    constexpr const char* kOp = "ProcessGroup::start_sum";
    const TensorImpl& self = strided_impl(kOp, values);
    ACCRUE_CHECK(self.device == device() && self.contiguous &&
                     (self.dtype == kFloat32 || self.dtype == kFloat64),
                 kOp, ": needs a contiguous float32 or float64 tensor on ", device(), ", not ",
                 Describe{values}, ".");
    resume(kOp);
    before_write(self);
    self.storage->bump_version();
    values.record_stream(stream_);
    stream_.wait_stream(current_stream(device()));
    auto* const handle = static_cast<cudaStream_t>(stream_.handle());
    is_summing_ = true;
    call(kOp, [&] {
      return ncclAllReduce(self.data, self.data, self.count,
                           self.dtype == kFloat32 ? ncclFloat32 : ncclFloat64, ncclSum, comm_,
                           handle);
    });
    note_use(values, stream_);
    watchdog_ = std::jthread([this, stop = stop_.get_future()] { watch(stop); });
  }

  void finish() override {
    constexpr const char* kOp = "ProcessGroup::finish";
    resume(kOp);
    Event done;
    done.record(stream_);
    wait_until(kOp, [&] {
      const ncclResult_t status = state(kOp);
      return status != ncclSuccess || done.query() ? status : ncclInProgress;
    });
    is_summing_ = false;
    current_stream(device()).wait_event(done);
  }

 private:
  /// Takes the communicator back from the watchdog.
  void resume(const char* op) {
    check_not_captured(op, "ranks cannot sum. Let the Accumulator do that after the replay");
    stop_watchdog();
    if (std::exchange(watchdog_fired_, false)) fail_late(op);
    ACCRUE_CHECK(comm_, op, ": the group has failed. Make a new one on every rank.");
  }

  void stop_watchdog() {
    std::exchange(stop_, {}).set_value();
    watchdog_ = {};
  }

  void watch(const std::future<void>& stop) noexcept {
    const std::chrono::duration<double> patience(std::min(timeout_, 1e9));
    if (stop.wait_for(patience) == std::future_status::ready) return;
    watchdog_fired_ = true;
    try {
      abort();
    } catch (const std::exception&) {
      // The program is exiting.
    }
  }

  [[noreturn]] void fail_late(const char* op) const {
    fail({op, ": rank ", rank_, " has waited ", timeout_,
          " s for the others, so one has gone or is late. Every rank must end the same number "
          "of windows. NcclOptions sets the time."});
  }

  void on_device(const char* op, const std::function<void()>& work) const {
    Platform::of(op, stream_).backend().with_device(op, device().index(), work);
  }

  ncclResult_t state(const char* op) const {
    ncclResult_t found = ncclSuccess;
    on_device(op, [&] {
      if (const ncclResult_t own = ncclCommGetAsyncError(comm_, &found); own != ncclSuccess) {
        found = own;
      }
    });
    return found;
  }

  /// Returns once NCCL has carried out a call, which for a collective is to queue it.
  void call(const char* op, FunctionRef<ncclResult_t()> function) {
    ncclResult_t status = ncclSuccess;
    on_device(op, [&] { status = function(); });
    wait_until(op, [&] { return status == ncclInProgress ? state(op) : status; });
  }

  void wait_until(const char* op, FunctionRef<ncclResult_t()> progress) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    ncclResult_t status = progress();
    for (; status == ncclInProgress; status = progress()) {
      if (std::chrono::duration<double>(Clock::now() - start).count() > timeout_) {
        abort();
        fail_late(op);
      }
      std::this_thread::yield();
    }
    if (status == ncclSuccess) return;
    const std::string detail = ncclGetLastError(comm_);
    abort();
    fail({op, ": NCCL failed on rank ", rank_, ", ", device(), ": ", ncclGetErrorString(status),
          detail.empty() ? "" : ": ", detail, ".",
          status == ncclInvalidUsage && op == kJoin ? " Each rank needs a GPU of its own." : "",
          status == ncclRemoteError ? " Another rank has gone." : ""});
  }

  /// Ends the kernels that are waiting for other ranks, so that the device can be used again.
  void abort() {
    if (comm_) on_device(kJoin, [&] { ncclCommAbort(comm_); });
    comm_ = nullptr;
  }

  const int rank_;
  const int size_;
  const double timeout_;
  const Stream stream_;
  ncclComm_t comm_ = nullptr;  // Null once it has failed.
  bool is_summing_ = false;
  bool watchdog_fired_ = false;
  std::promise<void> stop_;
  std::jthread watchdog_;  // While it runs, nothing else uses the communicator.
};

}  // namespace

NcclId nccl_unique_id() {
  ncclUniqueId id;
  const ncclResult_t status = ncclGetUniqueId(&id);
  ACCRUE_CHECK(status == ncclSuccess, "nccl_unique_id: NCCL failed: ", ncclGetErrorString(status),
               ".");
  return std::bit_cast<NcclId>(id);
}

std::shared_ptr<ProcessGroup> nccl_group(const NcclId& id, int rank, int size, Device device,
                                         const NcclOptions& options) {
  set_job_rank(rank);
  return std::make_shared<NcclGroup>(id, rank, size, device, options);
}

std::shared_ptr<ProcessGroup> nccl_group(ProcessGroup& ranks, Device device,
                                         const NcclOptions& options) {
  NcclId id = ranks.rank() == 0 ? nccl_unique_id() : NcclId();
  const Tensor bytes = from_blob(id.data(), {std::ssize(id)}, kUInt8);
  const Tensor numbers = bytes.to(kFloat32);
  broadcast(ranks, numbers);
  bytes.copy_(numbers);
  return nccl_group(id, ranks.rank(), ranks.size(), device, options);
}

}  // namespace accrue
