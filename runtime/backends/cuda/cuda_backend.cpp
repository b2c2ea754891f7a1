// The Backend of NVIDIA GPUs.
#include <deque>

#include "runtime/backends/cuda/faults.h"
#include "runtime/backends/cuda/launch_context.h"
#include "runtime/backends/cuda/plugin.h"

namespace accrue::detail::gpu {
namespace {

struct DeviceEvent {
  cudaEvent_t handle;
  int device;
  Faults::Sources sources;
  Streams::Tail tail;  ///< If set, it stands for the latest record.

  cudaEvent_t latest() const { return tail ? tail.get() : handle; }
};

DeviceEvent& as_event(void* event) { return *static_cast<DeviceEvent*>(event); }
cudaStream_t stream_of(Queue queue) { return static_cast<cudaStream_t>(queue.handle); }

/// For the default stream, this fails if a stream that it is ordered with is capturing.
void check_not_capturing(Site site, cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  ACCRUE_CUDA(site, cudaStreamIsCapturing, stream, &status);
  if (status != cudaStreamCaptureStatusNone) {
    site.fail("queueing work",
              "the program is capturing a CUDA graph on the stream. Use Accumulator::capture, or "
              "call accrue outside the program's own capture");
  }
}

void check_external(Site site, cudaStream_t stream) {
  if (stream == cudaStreamPerThread) {
    site.fail("adopting cudaStreamPerThread",
              "it is another stream on each thread. Create one with cudaStreamCreate");
  }
  check_not_capturing(site, stream);
#if CUDART_VERSION >= 12080
  // Within one major version, the driver may be older than the toolkit.
  int driver = 0;
  ACCRUE_CUDA(site, cudaDriverGetVersion, &driver);
  int owner = site.device;
  if (driver >= 12080) ACCRUE_CUDA(site, cudaStreamGetDevice, stream, &owner);
  if (owner != site.device)
    site.fail("adopting a stream", "it is on cuda:" + std::to_string(owner));
#endif
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Host& host, int count) : host_(host) {
    for (int i = 0; i < count; ++i) cards_.emplace_back(i);
  }

  int device_count() const override { return static_cast<int>(cards_.size()); }
  DeviceProperties properties(int device) const override { return cards_[device].properties(); }

  bool can_access_peer(int device, int peer) const override {
    const Site site{"can_device_access_peer", device};
    check_not_exiting(site);
    int possible = 0;
    ACCRUE_CUDA(site, cudaDeviceCanAccessPeer, &possible, device, peer);
    return possible != 0;
  }

  void* allocate(int device, std::size_t bytes) override {
    const ContextGuard guard = cards_[device].enter("allocate");
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    guard.check(status, "cudaMalloc");
    return data;
  }

  void free(int device, void* data) noexcept override {
    // cudaFree does not promise to wait for the memory's users.
    when_idle(device, [this, device, data] {
      const ContextGuard guard = cards_[device].enter("free");
      cudaFree(data);
    });
  }

  void free_postponed(int device) noexcept override {
    if (cards_[device].is_open()) when_idle(device, nullptr);
  }

  void release_foreign(int device, const void* /*data*/, std::size_t /*bytes*/,
                       std::function<void()> deleter) noexcept override {
    if (deleter && !when_idle(device, deleter)) deleter();
  }

  void check_stream(const char* op, Queue queue) override { const Entered guard(*this, op, queue); }

  void check_foreign(const char* op, int device, const void* data) override {
    const ContextGuard guard = cards_[device].enter(op);
    cudaPointerAttributes found{};
    ACCRUE_CUDA(guard, cudaPointerGetAttributes, &found, data);
    if (found.type == cudaMemoryTypeUnregistered) {
      guard.fail("wrapping memory", "it is ordinary host memory. Wrap it on the CPU and call to()");
    }
    if (found.type == cudaMemoryTypeDevice && found.device != device) {
      guard.fail("wrapping memory", "it belongs to cuda:" + std::to_string(found.device));
    }
  }

  bool is_default_stream(void* handle) const override {
    return handle == nullptr || handle == cudaStreamLegacy;
  }

  void* open_stream(Stream stream, void* external) override {
    Card& card = cards_[stream.device().index()];
    const ContextGuard guard = card.enter(external ? "Stream::external" : "Stream");
    auto* handle = static_cast<cudaStream_t>(external);
    if (external) check_external(guard, handle);
    faults_.add(guard, Queue{stream});
    if (external) card.streams().adopt(guard, handle);
    return external || stream.id() == 0 ? handle : card.streams().create(guard);
  }

  void* create_event(int device) override {
    const ContextGuard guard = cards_[device].enter("Event::record");
    DeviceEvent event{nullptr, device};
    ACCRUE_CUDA(guard, cudaEventCreateWithFlags, &event.handle, cudaEventDisableTiming);
    const std::lock_guard lock(mutex_);
    return &events_.emplace_back(event);
  }

  void record(void* event, Queue queue) override {
    const Queueing guard(*this, "Event::record", queue);
    ACCRUE_CUDA(guard, cudaEventRecord, as_event(event).handle, stream_of(queue));
    as_event(event).tail.reset();
    as_event(event).sources = faults_.sources(queue);
  }

  void record_past(void* event, Queue queue) override {
    Card& card = cards_[queue.stream.device().index()];
    const ContextGuard guard = card.enter("Event::record");
    as_event(event).tail = card.streams().tail(stream_of(queue));
    as_event(event).sources = faults_.sources(queue);
  }

  void wait(Queue queue, void* event) override {
    const Queueing guard(*this, "Stream::wait_event", queue);
    ACCRUE_CUDA(guard, cudaStreamWaitEvent, stream_of(queue), as_event(event).latest(), 0);
    faults_.follow(queue, as_event(event).sources);
  }

  bool query(void* event) override {
    const ContextGuard guard = cards_[as_event(event).device].enter("Event::query");
    return guard.is_done(cudaEventQuery(as_event(event).latest()), "cudaEventQuery");
  }

  bool is_idle(Queue queue) override {
    const ContextGuard guard = cards_[queue.stream.device().index()].enter("allocate");
    // A query would spoil the host program's capture.
    cudaStreamCaptureStatus status{};
    if (cudaStreamIsCapturing(stream_of(queue), &status) != cudaSuccess) {
      cudaGetLastError();
      return false;
    }
    return status == cudaStreamCaptureStatusNone &&
           guard.is_done(cudaStreamQuery(stream_of(queue)), "cudaStreamQuery");
  }

  // A static object's destructor may want to wait. The driver finishes the work by itself.

  void synchronize(void* event) override {
    if (is_exiting()) return;
    const ContextGuard guard = cards_[as_event(event).device].enter("Event::synchronize");
    ACCRUE_CUDA(guard, cudaEventSynchronize, as_event(event).latest());
    faults_.raise(as_event(event).sources);
  }

  void synchronize(Queue queue) override {
    if (is_exiting()) return;
    const Entered guard(*this, "Stream::synchronize", queue);
    ACCRUE_CUDA(guard, cudaStreamSynchronize, stream_of(queue));
    faults_.raise(faults_.sources(queue));
  }

  void synchronize(int device) override {
    if (is_exiting()) return;
    Card& card = cards_[device];
    {
      const ContextGuard guard = card.enter("synchronize");
      const std::shared_lock lock(card.capture_mutex);
      if (card.is_capturing) {
        card.streams().wait_for_all(guard);
      } else {
        ACCRUE_CUDA(guard, cudaDeviceSynchronize);
      }
    }
    free_postponed(device);
    faults_.raise(device);
  }

  void launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) override {
    const Queueing guard(*this, op, queue);
    LaunchContext context(op, guard, cards_[guard.device], queue, host_);
    context.fault = faults_.own(queue);
    kernel::cuda::run(kernel, call, context);
  }

  void launch_host_code(std::string_view op, const kernel::Call& /*uses*/,
                        std::function<void()> /*code*/, Queue queue) override {
    Site{op, queue.stream.device().index()}.fail(
        "sim::launch", "host code cannot reach a GPU. Launch a kernel on the stream's handle()");
  }

  void transfer(const char* op, const Endpoint& target, const Endpoint& source, std::size_t bytes,
                Queue queue) override {
    const Queueing guard(*this, op, queue);
    Card& card = cards_[guard.device];
    void* to = target.memory.data;
    const void* from = source.memory.data;
    if (source.device.is_cpu()) {
      card.staging().upload(guard, to, from, bytes, stream_of(queue));
    } else if (target.device.is_cpu()) {
      ACCRUE_CUDA(guard, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToHost,
                  stream_of(queue));
    } else {
      card.reach_out_to(guard, target.device.index());
      ACCRUE_CUDA(guard, cudaMemcpyPeerAsync, to, target.device.index(), from,
                  source.device.index(), bytes, stream_of(queue));
    }
  }

  void* open_capture_stream(Stream stream) override {
    const ContextGuard guard = cards_[stream.device().index()].enter("capture");
    faults_.add(guard, Queue{.stream = stream, .is_captured = true});
    cudaStream_t handle = nullptr;
    ACCRUE_CUDA(guard, cudaStreamCreateWithFlags, &handle, cudaStreamNonBlocking);
    return handle;
  }

  // The mode is relaxed, since only accrue knows the streams, and it never waits for one of them.
  void begin_capture(const char* op, Queue origin) override {
    Card& card = cards_[origin.stream.device().index()];
    const ContextGuard guard = card.enter(op);
    {
      const std::lock_guard lock(card.blas_mutex);
      card.blas(guard);  // It cannot be created inside a capture.
    }
    const std::lock_guard lock(card.capture_mutex);
    ACCRUE_CUDA(guard, cudaStreamBeginCapture, stream_of(origin), cudaStreamCaptureModeRelaxed);
    card.is_capturing = true;
  }

  std::unique_ptr<GraphLauncher> end_capture(Queue origin) override {
    Card& card = cards_[origin.stream.device().index()];
    const ContextGuard guard = card.enter("capture");
    cudaGraph_t graph = nullptr;
    {
      const std::lock_guard lock(card.capture_mutex);
      card.is_capturing = false;
      ACCRUE_CUDA(guard, cudaStreamEndCapture, stream_of(origin), &graph);
    }
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    return std::make_unique<Launcher>(*this, guard, graph, faults_.sources(origin));
  }

  void with_device(const char* op, int device, const std::function<void()>& call) override {
    const ContextGuard guard = cards_[device].enter(op);
    call();
  }

 private:
  /// The device of a stream that may be given work.
  struct Entered : ContextGuard {
    Entered(CudaBackend& backend, const char* name, Queue queue)
        : ContextGuard({name, queue.stream.device().index()},
                       backend.cards_[queue.stream.device().index()].context(name)) {
      if (!queue.is_captured) check_not_capturing(*this, stream_of(queue));
    }
  };

  /// The same, for as long as work is queued. An external stream then gets its tail.
  class Queueing : public Entered {
   public:
    Queueing(CudaBackend& backend, const char* name, Queue queue)
        : Entered(backend, name, queue),
          streams_(backend.cards_[device].streams()),
          queue_(queue) {}
    ~Queueing() {
      try {
        if (is_external(queue_.stream) && !queue_.is_captured) {
          streams_.record_tail(*this, stream_of(queue_));
        }
      } catch (const std::exception&) {
        // The card has failed for good, and its next use will say so.
      }
    }

   private:
    Streams& streams_;
    const Queue queue_;
  };

  class Launcher final : public GraphLauncher {
   public:
    Launcher(CudaBackend& backend, Site site, cudaGraph_t graph, Faults::Sources faults)
        : backend_(backend), device_(site.device), faults_(std::move(faults)) {
      ACCRUE_CUDA(site, cudaGraphInstantiateWithFlags, &graph_, graph, 0);
    }
    Launcher(const Launcher&) = delete;
    Launcher& operator=(const Launcher&) = delete;

    ~Launcher() override {
      try {
        const ContextGuard guard = backend_.cards_[device_].enter("free");
        cudaGraphExecDestroy(graph_);
      } catch (const std::exception&) {
        // The program is exiting, or is a forked child.
      }
    }

    void launch(const char* op, Queue queue) override {
      const Queueing guard(backend_, op, queue);
      ACCRUE_CUDA(guard, cudaGraphLaunch, graph_, stream_of(queue));
      backend_.faults_.follow(queue, faults_);
    }

   private:
    CudaBackend& backend_;
    const int device_;
    const Faults::Sources faults_;
    cudaGraphExec_t graph_ = nullptr;
  };

  /// Returns false, without taking `action`, if the program is exiting or is a forked child.
  bool when_idle(int device, const std::function<void()>& action) noexcept {
    try {
      for (const std::function<void()>& each : due_actions(device, action)) each();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  // A deleter runs with the program's own device current.
  std::vector<std::function<void()>> due_actions(int device, const std::function<void()>& action) {
    const ContextGuard guard = cards_[device].enter("free");
    return cards_[device].streams().after_all(guard, action);
  }

  const Host host_;
  std::deque<Card> cards_;
  Faults faults_;
  std::mutex mutex_;
  std::deque<DeviceEvent> events_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Opened ACCRUE_CUDA_ENTRY(const Host& host) {
  watch_for_exit();
  int count = 0;
  // No driver, an old one, and no card all mean no devices.
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0) {
    return {nullptr, cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)};
  }
  return {new CudaBackend(host, count), nullptr};
}

}  // namespace accrue::detail::gpu
