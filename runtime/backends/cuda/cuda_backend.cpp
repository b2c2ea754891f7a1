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
};

DeviceEvent& as_event(void* event) { return *static_cast<DeviceEvent*>(event); }
cudaStream_t stream_of(Queue queue) { return static_cast<cudaStream_t>(queue.handle); }

/// For the default stream, this fails if a stream that it is ordered with is capturing.
void check_not_capturing(Site site, cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  ACCRUE_CUDA(site, cudaStreamIsCapturing, stream, &status);
  if (status != cudaStreamCaptureStatusNone) {
    site.fail("queueing work",
              "the stream is capturing a CUDA graph, which accrue does not support");
  }
}

void check_external(Site site, cudaStream_t stream) {
  if (stream == cudaStreamPerThread) {
    site.fail("adopting cudaStreamPerThread",
              "it is another stream on each thread. Create one with cudaStreamCreate");
  }
  check_not_capturing(site, stream);
#if CUDART_VERSION >= 12080
  int owner = site.device;
  ACCRUE_CUDA(site, cudaStreamGetDevice, stream, &owner);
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
    when_idle(device, [&] { cudaFree(data); });
  }

  void release_foreign(int device, const void* /*data*/, std::size_t /*bytes*/,
                       bool deleted) noexcept override {
    if (deleted) when_idle(device, [] {});
  }

  // cudaMalloc, or an event's query, would spoil a capture.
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

  void* open_stream(Stream stream, void* external) override {
    const ContextGuard guard =
        cards_[stream.device().index()].enter(external ? "Stream::external" : "Stream");
    auto* handle = static_cast<cudaStream_t>(external);
    if (external) check_external(guard, handle);
    faults_.add(guard, stream);
    if (!external && stream.id() != 0) {
      ACCRUE_CUDA(guard, cudaStreamCreateWithFlags, &handle, cudaStreamNonBlocking);
    }
    return handle;
  }

  void* create_event(int device) override {
    const ContextGuard guard = cards_[device].enter("Event::record");
    DeviceEvent event{nullptr, device};
    ACCRUE_CUDA(guard, cudaEventCreateWithFlags, &event.handle, cudaEventDisableTiming);
    const std::lock_guard lock(mutex_);
    return &events_.emplace_back(event);
  }

  void record(void* event, Queue queue) override {
    const Entered guard(*this, "Event::record", queue);
    ACCRUE_CUDA(guard, cudaEventRecord, as_event(event).handle, stream_of(queue));
    as_event(event).sources = faults_.sources(queue.stream);
  }

  void wait(Queue queue, void* event) override {
    const Entered guard(*this, "Stream::wait_event", queue);
    ACCRUE_CUDA(guard, cudaStreamWaitEvent, stream_of(queue), as_event(event).handle, 0);
    faults_.follow(queue.stream, as_event(event).sources);
  }

  bool query(void* event) override {
    const ContextGuard guard = cards_[as_event(event).device].enter("Event::query");
    return guard.is_done(cudaEventQuery(as_event(event).handle), "cudaEventQuery");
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
    ACCRUE_CUDA(guard, cudaEventSynchronize, as_event(event).handle);
    faults_.raise(as_event(event).sources);
  }

  void synchronize(Queue queue) override {
    if (is_exiting()) return;
    const Entered guard(*this, "Stream::synchronize", queue);
    ACCRUE_CUDA(guard, cudaStreamSynchronize, stream_of(queue));
    faults_.raise(faults_.sources(queue.stream));
  }

  void synchronize(int device) override {
    if (is_exiting()) return;
    const ContextGuard guard = cards_[device].enter("synchronize");
    ACCRUE_CUDA(guard, cudaDeviceSynchronize);
    faults_.raise(device);
  }

  void launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) override {
    const Entered guard(*this, op, queue);
    LaunchContext context(op, guard, cards_[guard.device], queue);
    context.fault = faults_.own(queue.stream);
    context.allow_tf32 = host_.allow_tf32();
    kernel::cuda::run(kernel, call, context);
  }

  void launch_host_code(std::string_view op, const kernel::Call& /*uses*/,
                        std::function<void()> /*code*/, Queue queue) override {
    Site{op, queue.stream.device().index()}.fail(
        "sim::launch", "host code cannot reach a GPU. Launch a kernel on the stream's handle()");
  }

  void transfer(const char* op, const Endpoint& target, const Endpoint& source, std::size_t bytes,
                Queue queue) override {
    const Entered guard(*this, op, queue);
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

 private:
  /// The device of a stream that may be given work.
  struct Entered : ContextGuard {
    Entered(CudaBackend& backend, const char* name, Queue queue)
        : ContextGuard({name, queue.stream.device().index()},
                       backend.cards_[queue.stream.device().index()].context(name)) {
      check_not_capturing(*this, stream_of(queue));
    }
  };

  template <class Action>
  void when_idle(int device, const Action& action) noexcept {
    try {
      const ContextGuard guard = cards_[device].enter("free");
      ACCRUE_CUDA(guard, cudaDeviceSynchronize);
      action();
    } catch (const std::exception&) {
      // The program is exiting, or the device has failed for good and its next use will say so.
    }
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
