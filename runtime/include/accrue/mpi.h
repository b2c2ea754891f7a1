// Data parallelism over MPI. Link accrue::mpi, and start the program with mpirun.
#pragma once

#include <accrue/train.h>

namespace accrue {

/// All the processes of the job, as a group of its own: it does not disturb the program's other MPI
/// calls. Every rank must call it, and make its groups in the same order. Unless the program has
/// initialised MPI, this does, and the end of the last group finalises it. Use a group from one
/// thread at a time; groups on different threads take turns in MPI.
///
/// A rank that drops the group or finalises MPI while others wait for it gives them an Error. One
/// that is killed makes mpirun end the job.
std::shared_ptr<ProcessGroup> mpi_world();

}  // namespace accrue
