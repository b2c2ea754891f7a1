// Data parallelism over NCCL, with one process for each GPU. Link accrue::nccl.
#pragma once

#include <accrue/train.h>

#include <array>

namespace accrue {

/// Identifies a job, as `ncclUniqueId` does. It is plain bytes, so you can send it by any means.
using NcclId = std::array<char, 128>;

struct NcclOptions {
  /// How long to wait for another rank before throwing Error, since NCCL does not always notice
  /// that a rank has died. The group also fails if this much time passes between `start_sum` and
  /// your next `start_sum` or `finish`.
  double timeout_seconds = 600;
};

/// Creates the id of a new job. Call it in one process, and send the result to all the others.
NcclId nccl_unique_id();

/// Joins the job `id` as `rank`, and blocks until all `size` ranks have joined. Each rank needs a
/// GPU of its own. If `device` has no index, the rank uses GPU `rank % cuda::device_count()`. Use a
/// group from one thread at a time.
///
/// All-reduces run on the group's own stream. If a rank is lost, the others throw Error, and so
/// does all later work on their groups.
std::shared_ptr<ProcessGroup> nccl_group(const NcclId& id, int rank, int size,
                                         Device device = kCUDA, const NcclOptions& options = {});

/// Makes an NCCL group with the same ranks as another group, which it uses to send the id. Under
/// mpirun, call `nccl_group(*mpi_world())`.
std::shared_ptr<ProcessGroup> nccl_group(ProcessGroup& ranks, Device device = kCUDA,
                                         const NcclOptions& options = {});

}  // namespace accrue
