// The pretend devices, their streams, and what the host knows of them.
//
// Work is carried out when it is queued. Vector clocks say what the program has ordered, so a
// missing wait fails on every run.
#pragma once

#include <driver_types.h>

#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

#include "tests/standin/model/capture.h"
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
  std::shared_ptr<Capture> capture;
  std::size_t lane = 0;  ///< In that capture.
  bool is_destroyed = false;
};

struct Event {
  int device;
  bool has_timing;
  bool is_recorded = false;
  Progress progress;  ///< Inside a capture, its clock counts each lane's jobs.
  std::shared_ptr<Capture> capture;
  std::size_t step = 0;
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

  Stream& add_stream(int device, bool is_blocking);
  /// As a driver does, it hands out the handles of destroyed streams again.
  cudaStream_t create_stream(int device, bool is_blocking);
  void destroy_stream(cudaStream_t handle);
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

  /// What is queued on the stream from now on does not finish, as when a collective lacks a rank.
  void stall(Stream& stream);
  void end_stall(const Stream& stream) { stalls_.erase(stream.progress.timeline); }

  /// Carries the job out now, or adds it to the stream's capture.
  void submit(Stream& stream, Job job);
  void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture);
  static cudaStreamCaptureMode& thread_capture_mode();
  /// For a call such as cudaMalloc, which a capture's mode may forbid.
  void check_unsafe_call();
  /// That of a blocking stream, if this is its device's legacy stream.
  Capture* capture_in_the_way_of(const Stream& stream);

  const Settings settings = Settings::from_environment();
  bool multiplies = true;  ///< Without the arithmetic of products, only the counts are right.
  int ptx_target = 0;      ///< The highest of any module.
  Memory memory;
  Transfers transfers;
  accrue::detail::simulated::Shadow shadow;
  long host_waits = 0;
  long launches = 0;
  long operations = 0;  ///< Copies and fills too.
  long bytes = 0;       ///< What each operation has read and written, once each.
  std::vector<std::shared_ptr<Capture>> captures;

 private:
  Machine();
  void learn(const VectorClock& clock);
  bool is_stalled(const VectorClock& clock) const;

  std::vector<Device> devices_;
  std::deque<Stream> streams_;  // A destroyed stream stays, since its work may be unfinished.
  std::unordered_map<cudaStream_t, Stream*> stream_handles_;
  std::vector<cudaStream_t> spare_handles_;
  std::unordered_map<std::size_t, std::uint64_t> stalls_;  // Times, by timeline.
  std::unordered_map<cudaEvent_t, std::unique_ptr<Event>> events_;
  // One clock serves all host threads, as the locks that order them cannot be seen from here.
  VectorClock host_;
  bool is_slow_ = false;
};

}  // namespace standin
