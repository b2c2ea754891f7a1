// Stream capture, and the graphs that it makes.
#pragma once

#include <driver_types.h>

#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/core/vector_clock.h"

namespace standin {

struct Stream;

/// A piece of work, to be carried out on the stream that it is given.
using Job = std::function<void(Stream&)>;

/// Each stream that took part in the capture is a lane.
struct Graph {
  /// A job, a wait for an earlier step, or with neither, a point to wait for.
  struct Step {
    std::size_t lane;
    Job job;
    std::optional<std::size_t> awaits;
  };

  int device;
  std::size_t lanes = 0;
  std::vector<Step> steps;
};

struct Capture {
  struct Lane {
    Stream* stream;
    accrue::detail::VectorClock jobs;  ///< How many of each lane's this one is ordered after.
  };

  /// Fails the call, and every later use of the capture.
  [[noreturn]] void invalidate(cudaError_t error);
  void check_valid() const;
  /// Whether the first lane comes after all the work.
  bool is_joined() const;

  const std::thread::id thread;
  const cudaStreamCaptureMode mode;
  Graph graph;
  std::vector<Lane> lanes;
  bool is_valid = true;
  bool has_ended = false;
};

}  // namespace standin
