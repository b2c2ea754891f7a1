// The pretend devices, their streams, and what the host knows of them.
//
// Work is carried out when it is queued. Vector clocks say what the program has ordered, so a
// missing wait fails on every run.
#pragma once

#include <driver_types.h>

#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>

#include "tests/standin/model/memory.h"
#include "tests/standin/model/refusal.h"
#include "tests/standin/model/settings.h"
#include "tests/standin/model/transfers.h"

namespace standin {

/// A point in a stream, and all the work that is ordered before it.
struct Progress {
  std::size_t timeline = 0;
  VectorClock clock;
  bool was_queried = false;
};

struct Stream {
  int device;
  bool is_blocking;
  Progress progress;
  bool is_capturing = false;
  bool is_destroyed = false;
};

struct Event {
  int device;
  bool has_timing;
  bool is_recorded = false;
  Progress progress;
};

struct Device {
  int index;
  Stream* legacy_stream;
  std::vector<Stream*> blocking_streams;
  std::set<int> peers;  ///< Whose memory its kernels may use.
  bool has_context = false;
};

class Machine {
 public:
  static Machine& get();
  /// Must be held for any use of the machine.
  static std::unique_lock<std::mutex> lock();

  Device& device(int index);
  int capability(int device) const;
  /// The device of the calling thread's context, if it has one.
  static Device*& bound_device();
  /// As any call that needs a context does, makes one on device 0 if the thread has none.
  Device& current_device();
  void bind(Device& device);

  cudaStream_t create_stream(int device, bool is_blocking);
  Stream& stream(cudaStream_t handle);
  cudaEvent_t create_event(int device, bool has_timing);
  Event& event(cudaEvent_t handle);
  void destroy_event(cudaEvent_t handle);

  /// Gives the stream a new time, after all that the next piece of its work must follow.
  void advance(Stream& stream);
  bool is_known(const Progress& progress) const;
  void wait_for(const Progress& progress);
  void wait_for(const Device& device);
  /// Says no the first time, for every other point that the host does not know to be reached.
  bool query(Progress& progress);

  const Settings settings = Settings::from_environment();
  int ptx_target = 90;
  Memory memory;
  Transfers transfers;
  accrue::detail::simulated::Shadow shadow;
  long host_waits = 0;
  long launches = 0;

 private:
  Machine();
  void learn(const VectorClock& clock);

  std::vector<Device> devices_;
  std::deque<Stream> streams_;  // A destroyed stream stays, since its work may be unfinished.
  std::unordered_map<cudaStream_t, Stream*> stream_handles_;
  std::unordered_map<cudaEvent_t, std::unique_ptr<Event>> events_;
  // One clock serves all host threads, as the locks that order them cannot be seen from here.
  VectorClock host_;
  bool is_slow_ = false;
};

}  // namespace standin
