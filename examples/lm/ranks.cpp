#include "examples/lm/ranks.h"

#include <accrue/mpi.h>
#include <accrue/nccl.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace lm {

std::shared_ptr<accrue::ProcessGroup> join_ranks([[maybe_unused]] accrue::Device device) {
  const char* size = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (size == nullptr) size = std::getenv("PMI_SIZE");
  if (size == nullptr || std::string_view(size) == "1") return nullptr;
#ifdef LM_HAS_MPI
  if (!device.is_cuda()) return accrue::mpi_world();
#endif
#if defined(LM_HAS_MPI) && defined(LM_HAS_NCCL)
  return accrue::nccl_group(*accrue::mpi_world(), device);
#else
  throw std::runtime_error(
      "mpirun started several processes, but the program was built without MPI, or for GPUs "
      "without NCCL. Install them, and build with the release preset.");
#endif
}

}  // namespace lm
