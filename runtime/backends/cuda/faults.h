// Bad indices that kernels have met, and which waits are to hear of them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/cuda/cuda.h"
#include "runtime/backends/cuda/errors.h"
#include "runtime/device/backend.h"

namespace accrue::detail::gpu {

/// Each stream has a Fault of its own. A wait for a stream raises those of the streams that it has
/// ever waited for, however indirectly, so a thread never gets an error from unrelated work.
class Faults {
 public:
  /// Faults with their devices, sorted. Lists are replaced and never changed, so events share them.
  using Sources = std::shared_ptr<const std::vector<std::pair<kernel::cuda::Fault*, int>>>;

  /// A device, and a stream's id. All of a device's graphs count as one stream.
  struct Key {
    Key(Queue queue)
        : device(queue.stream.device().index()), id(queue.is_captured ? -1 : queue.stream.id()) {}
    auto operator<=>(const Key&) const = default;

    int device;
    int id;
  };

  /// Before a stream's first use. Its device is current.
  void add(Site site, Key stream);

  kernel::cuda::Fault* own(Key stream);
  Sources sources(Key stream);
  void follow(Key stream, const Sources& more);

  // These throw for the first fault that they find, and forget all that they find.
  void raise(const Sources& sources);
  void raise(int device);

 private:
  struct Entry {
    kernel::cuda::Fault* own;
    Sources sources;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::span<kernel::cuda::Fault> spare_;
};

}  // namespace accrue::detail::gpu
