// The back end of simulated devices. It runs the CPU's kernels, late, and checks their order.
#pragma once

#include <accrue/sim.h>

#include <deque>
#include <map>

#include "runtime/backends/sim/checker.h"
#include "runtime/backends/sim/scheduler.h"
#include "runtime/backends/sim/stored_call.h"
#include "runtime/core/mutex.h"
#include "runtime/device/access_checker.h"

namespace accrue::detail {

/// It has no threads: queued work runs inside the calls that the program makes.
class Simulator : public Backend, public AccessChecker {
 public:
  /// It is an error if the options describe no machine.
  explicit Simulator(const sim::Options& options);

  std::vector<sim::Race> races();
  sim::Counts counts(int device);
  std::uint64_t operations();
  void inject(sim::Faults faults);
  /// Drops the queued work, and with it any tensors that a user's kernel captured.
  void shut_down() noexcept;

  int device_count() const override { return options_.devices; }
  DeviceProperties properties(int device) const override;
  bool can_access_peer(int device, int peer) const override;

  void* allocate(int device, std::size_t bytes) override;
  void free(int device, void* data) noexcept override;
  void release_foreign(int device, const void* data, std::size_t bytes,
                       std::function<void()> deleter) noexcept override;

  void* open_stream(Stream stream, void* external) override;
  void* create_event(int device) override;
  void record(void* event, Queue queue) override;
  void wait(Queue queue, void* event) override;
  bool query(void* event) override;
  bool is_idle(Queue queue) override;
  void synchronize(void* event) override;
  void synchronize(Queue queue) override;
  void synchronize(int device) override;

  void launch(const char* op, kernel::Op kernel, const kernel::Call& call, Queue queue) override;
  void launch_host_code(std::string_view op, const kernel::Call& uses, std::function<void()> code,
                        Queue queue) override;
  void transfer(const char* op, const Endpoint& target, const Endpoint& source, std::size_t bytes,
                Queue queue) override;

  void* open_capture_stream(Stream stream) override;
  void begin_capture(const char* op, Queue origin) override;
  std::unique_ptr<GraphLauncher> end_capture(Queue origin) override;

  AccessChecker* checker() override { return this; }
  bool record_stream(void* data, Queue queue) override;
  bool finished_with(void* event, void* data, std::size_t bytes) override;
  void wait_for_memory(Queue queue, void* event) override;
  void on_hand_over(Stream stream, void* data, std::size_t bytes) override;
  void on_assign(const char* op, void* data, std::size_t bytes, Stream home) override;
  void on_release(void* data) noexcept override;
  void on_label(const void* data, std::size_t bytes, std::string_view label) override;
  void on_host_access(std::string_view op, const kernel::Call& uses) override;
  std::uint32_t call_site() override;

 private:
  using Timeline = simulated::Timeline;
  using Work = simulated::Scheduler::Work;
  class Replayer;

  /// Locks the simulator for a call that may run queued work, and that the allocator never makes.
  /// Spent work can then be destroyed once the lock is gone, even if it holds a tensor.
  class Call {
   public:
    Call(Simulator& simulator, std::string_view op);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    std::vector<Work> spent_;
    std::lock_guard<RecursiveMutex> lock_;
    Simulator& self_;
  };

  /// The calls that were made inside a capture.
  struct Recording {
    Stream origin;
    std::vector<Work> steps;
    std::map<void*, std::shared_ptr<Timeline>> events;
  };

  /// An event is its stream's timeline, as it was when recorded.
  static Timeline& as_event(void* event) { return *static_cast<Timeline*>(event); }
  static simulated::Position end_of(const Timeline& line) {
    return {line.index, line.clock[line.index]};
  }

  Timeline& timeline(Stream stream);
  sim::Counts& counts_of(Stream stream) { return counts_[stream.device().index()]; }
  void push(Timeline& line, Work work, simulated::Position after = {});
  void check_fault(std::string_view op, Queue queue);
  Timeline& admit(std::string_view op, Queue queue);
  void check_reach(std::string_view op, const kernel::Call& uses, Device device);
  bool cache_sees_done(const Timeline& mark) const;
  void block_on(const Timeline& line);
  void raise_failure();
  void assign(void* data, std::size_t bytes, Stream home);

  void put_off(Work step);
  void put_off_record(void* event, Queue queue);
  void put_off_wait(Queue queue, void* event, bool orders);
  void put_off_launch(std::string_view op, const kernel::Call& uses, Work code, Queue queue);
  void replay(const char* op, const Recording& recording, Queue queue);

  const sim::Options options_;
  // Recursive, so that a user's kernel which calls the library gets an error and does not hang.
  RecursiveMutex mutex_;
  simulated::Memory memory_;
  simulated::Checker checker_;
  simulated::Scheduler scheduler_;
  /// What any thread has seen finish. Work queued afterwards is ordered after it.
  Timeline host_;
  std::map<std::pair<int, int>, Timeline> timelines_;  // By device and stream id.
  std::map<std::pair<int, int>, Timeline> graph_timelines_;
  Recording recording_;
  bool is_replaying_ = false;
  std::deque<Timeline> events_;
  std::vector<sim::Counts> counts_;
  sim::Faults faults_;
};

}  // namespace accrue::detail
