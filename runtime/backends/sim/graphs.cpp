// Capturing on simulated devices.
//
// Inside a capture, each call to the simulator is put off as a step. A launch makes the same calls,
// on timelines that start after the launching stream and end before its next work. So the schedule
// varies within a graph, and the checker sees each replay as it sees any other work.
#include "runtime/backends/sim/simulator.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/activity.h"

namespace accrue::detail {

class Simulator::Replayer final : public GraphLauncher {
 public:
  Replayer(Simulator& simulator, Recording recording)
      : simulator_(simulator), recording_(std::move(recording)) {}

  void launch(const char* op, Queue queue) override { simulator_.replay(op, recording_, queue); }

 private:
  Simulator& simulator_;
  const Recording recording_;
};

void* Simulator::open_capture_stream(Stream stream) {
  const std::lock_guard lock(mutex_);
  const ScopedValue of_graphs(is_replaying_, true);
  return &timeline(stream);
}

void Simulator::begin_capture(const char* /*op*/, Queue origin) {
  const std::lock_guard lock(mutex_);
  recording_.origin = origin.stream;
}

std::unique_ptr<GraphLauncher> Simulator::end_capture(Queue /*origin*/) {
  const std::lock_guard lock(mutex_);
  return std::make_unique<Replayer>(*this, std::exchange(recording_, {}));
}

void Simulator::put_off(Work step) {
  const std::lock_guard lock(mutex_);
  recording_.steps.push_back(std::move(step));
}

// An event may be recorded again before a replay, so each record gets one of its own.
void Simulator::put_off_record(void* event, Queue queue) {
  const std::lock_guard lock(mutex_);
  const auto& own = recording_.events[event] = std::make_shared<Timeline>();
  put_off([this, own, queue] { record(own.get(), queue); });
}

void Simulator::put_off_wait(Queue queue, void* event, bool orders) {
  const std::lock_guard lock(mutex_);
  put_off([this, queue, orders, own = recording_.events.at(event)] {
    orders ? wait(queue, own.get()) : wait_for_memory(queue, own.get());
  });
}

void Simulator::put_off_launch(std::string_view op, const kernel::Call& uses, Work code,
                               Queue queue) {
  const std::lock_guard lock(mutex_);
  check_fault(op, queue);
  // A report gives the place of the capture as that of the forward pass.
  const std::string node = current_activity ? current_activity->name() : std::string(op);
  const std::uint32_t site = current_activity ? current_activity->site : checker_.here();
  put_off([this, name = std::string(op), node, site, code = std::move(code), queue,
           operands = simulated::StoredCall(uses)]() mutable {
    const auto node_name = [&] { return std::string(node); };
    const Activity activity{node_name, site};
    const ScopedValue scope(current_activity, &activity);
    launch_host_code(name, operands.call(), code, queue);
  });
}

void Simulator::replay(const char* op, const Recording& recording, Queue queue) {
  const Call call(*this, op);
  Timeline& line = admit(op, queue);
  const auto follow = [&](Timeline& later, const Timeline& earlier) {
    push(later, nullptr, end_of(earlier));
    later.clock.join(earlier.clock);
  };
  // The whole graph counts as one launch.
  const ScopedValue counts(counts_, counts_);
  const ScopedValue faults(faults_, {});
  const ScopedValue replaying(is_replaying_, true);
  Timeline& origin = timeline(recording.origin);
  follow(origin, line);
  for (const Work& step : recording.steps) step();
  follow(line, origin);
}

}  // namespace accrue::detail
