// Data parallelism over MPI. Link accrue::mpi, and start the program with mpirun.
#pragma once

#include <accrue/train.h>

namespace accrue {

/// Returns a group of all the processes in the MPI job. The group has its own communicator, so it
/// does not disturb your other MPI calls. Every rank must call this, and must create its groups in
/// the same order. If you have not initialised MPI, this call does, and MPI is finalised when the
/// last group is destroyed.
///
/// Use a group from one thread at a time. Groups on different threads take turns to call MPI.
///
/// If a rank destroys its group or finalises MPI while others are waiting for it, they throw Error.
/// If a rank is killed, mpirun ends the job.
std::shared_ptr<ProcessGroup> mpi_world();

}  // namespace accrue
