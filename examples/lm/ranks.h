// Training in several processes, under mpirun.
#pragma once

#include <accrue/accrue.h>

#include <memory>

namespace lm {

// Null unless mpirun has started several processes. GPUs sum with NCCL, and other devices with MPI.
// Throws if the program was built without the one that it needs.
std::shared_ptr<accrue::ProcessGroup> join_ranks(accrue::Device device);

}  // namespace lm
