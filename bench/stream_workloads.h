// Work on simulated devices, which libtorch does not have. All times are the host's.
#pragma once

#include "bench/workloads.h"

namespace bench {

// {branches, streams}: a backward pass in which that many gradients reach one slot. With 2 streams,
// each is made on another stream than the one that adds it.
Job fan_in(const std::vector<int64_t>& arguments);

// {operations}: kernels on slices of new and old tensors, over four streams that wait in a ring.
Job checked_operations(const std::vector<int64_t>& arguments);
Job located_operations(const std::vector<int64_t>& arguments);

}  // namespace bench
