// Data parallelism over NCCL, with one process for each GPU. Link accrue::nccl.
#pragma once

#include <accrue/train.h>

#include <array>

namespace accrue {

/// Names a job. It is plain bytes, to be sent in any way.
using NcclId = std::array<char, 128>;

struct NcclOptions {
  /// How long to wait for another rank, since NCCL does not always notice one that has gone. It is
  /// also the most that may pass from `start_sum` to the group's next call.
  double timeout_seconds = 600;
};

/// One process calls this, and passes the result to all the others.
NcclId nccl_unique_id();

/// Joins the job, and returns when all `size` ranks have. Each needs a GPU of its own; without an
/// index, it takes the one that is its rank modulo their number. Use a group from one thread at a
/// time.
///
/// Sums run on a stream of the group's. A rank that is lost gives the others an Error, after which
/// the group refuses all work.
std::shared_ptr<ProcessGroup> nccl_group(const NcclId& id, int rank, int size,
                                         Device device = kCUDA, const NcclOptions& options = {});

/// The same for the ranks of another group, through which it passes the id. Under mpirun, that is
/// `nccl_group(*mpi_world())`.
std::shared_ptr<ProcessGroup> nccl_group(ProcessGroup& ranks, Device device = kCUDA,
                                         const NcclOptions& options = {});

}  // namespace accrue
