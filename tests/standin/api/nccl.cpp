// NCCL's all-reduce, between processes or threads that share a folder, with its rules enforced.
//
// A job's id is the folder's name. Each rank posts a file for each call, and locks one more for as
// long as it lives. Only communicators that do not block are known, and no groups of calls: a call
// is in progress until every rank has posted, and only then is its work queued. If a rank has gone,
// the work is queued and never finishes.
#include <fcntl.h>
#include <nccl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "tests/standin/api/entry.h"
#include "tests/standin/model/work.h"

using namespace standin;
namespace fs = std::filesystem;

struct ncclComm {
  struct Header {
    int device;
    std::size_t count;
    ncclDataType_t type;
  };
  enum class Life : std::uint8_t { Open, Finalized, Dead };

  fs::path file(const std::string& what, int whose) const {
    return folder / (what + "." + std::to_string(whose));
  }

  fs::path folder;
  int rank, size, device;
  int alive = -1;  ///< The locked file.
  long calls = 0;
  ncclResult_t state = ncclInProgress;
  Life life = Life::Open;
  std::atomic<bool> in_use = false;

  // Of the call in progress.
  Header header{};
  void* target = nullptr;
  Stream* stream = nullptr;
};

namespace {

thread_local std::string last_error;

ncclResult_t with_comm(ncclComm_t comm, accrue::detail::FunctionRef<ncclResult_t(Machine&)> body,
                       const char* name = __builtin_FUNCTION()) {
  if (comm == nullptr) return ncclInvalidArgument;
  if (comm->in_use.exchange(true)) stop("two threads use one communicator, in ", name);
  ncclResult_t result = ncclSuccess;
  const auto checked = [&](Machine& machine) {
    if (comm->life == ncclComm::Life::Dead) stop("use of a communicator that no longer exists");
    result = body(machine);
  };
  if (enter(checked, name) != cudaSuccess) result = ncclUnhandledCudaError;
  comm->in_use = false;
  return result;
}

void check_ready(const ncclComm& comm) {
  if (comm.state == ncclInProgress) stop("a call while the last is still in progress");
  if (comm.state != ncclSuccess) stop("a communicator that has failed can only be aborted");
}

void post(ncclComm& comm, const std::byte* data, std::size_t bytes) {
  const fs::path draft = comm.file("draft", comm.rank);
  std::ofstream(draft, std::ios::binary)
      .write(reinterpret_cast<const char*>(&comm.header), sizeof comm.header)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(bytes));
  fs::rename(draft, comm.file(std::to_string(comm.calls), comm.rank));
  // Every rank has posted the last call, and so has finished with the one before.
  fs::remove(comm.file(std::to_string(comm.calls - 2), comm.rank));
  comm.state = ncclInProgress;
}

bool has_gone(const ncclComm& comm, int rank) {
  const int lock = open(comm.file("alive", rank).c_str(), O_RDONLY | O_CLOEXEC);
  const bool is_free = lock < 0 || flock(lock, LOCK_SH | LOCK_NB) == 0;
  if (lock >= 0) close(lock);
  return is_free;
}

/// As round a ring, each part of the sum starts at another rank.
template <class T>
void sum(std::vector<std::ifstream>& posts, std::size_t count, std::byte* target) {
  std::vector<std::vector<T>> terms(posts.size(), std::vector<T>(count));
  for (std::size_t i = 0; i < posts.size(); ++i) {
    posts[i].read(reinterpret_cast<char*>(terms[i].data()), std::streamsize(count * sizeof(T)));
  }
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = i * posts.size() / count;
    T total = terms[first][i];
    for (std::size_t k = 1; k < posts.size(); ++k) total += terms[(first + k) % posts.size()][i];
    std::memcpy(target + i * sizeof(T), &total, sizeof(T));
  }
}

std::size_t bytes_of(const ncclComm::Header& header) {
  return header.count * (header.type == ncclFloat64 ? 8 : 4);
}

ncclResult_t make_progress(Machine& machine, ncclComm& comm) {
  std::vector<std::ifstream> posts;
  std::set<int> devices;
  for (int rank = 0; rank < comm.size; ++rank) {
    const bool gone = comm.calls > 0 && has_gone(comm, rank);
    std::ifstream& file =
        posts.emplace_back(comm.file(std::to_string(comm.calls), rank), std::ios::binary);
    ncclComm::Header theirs{};
    if (!file.read(reinterpret_cast<char*>(&theirs), sizeof theirs)) {
      if (!gone) return ncclInProgress;
      machine.stall(*comm.stream);
      last_error = "Connection closed by remote peer";
      return machine.settings.nccl_notices_loss ? ncclRemoteError : ncclSuccess;
    }
    if (theirs.count != comm.header.count || theirs.type != comm.header.type) {
      stop("rank ", comm.rank, " sums ", comm.header.count, " elements of type ", comm.header.type,
           ", and rank ", rank, " sums ", theirs.count, " of type ", theirs.type);
    }
    devices.insert(theirs.device);
  }
  if (std::ssize(devices) < comm.size) {
    last_error = "Duplicate GPU detected";
    return ncclInvalidUsage;
  }
  if (comm.header.count > 0) {
    Work work("ncclAllReduce", *comm.stream, Work::Kind::Kernel);
    std::byte* const target = work.use(address_of(comm.target), bytes_of(comm.header), true);
    (comm.header.type == ncclFloat64 ? sum<double> : sum<float>)(posts, comm.header.count, target);
  }
  return ncclSuccess;
}

/// The communicator itself stays, so that a later use is noticed. The last rank removes the folder.
void leave(Machine& machine, ncclComm& comm) {
  if (comm.stream) machine.end_stall(*comm.stream);
  comm.life = ncclComm::Life::Dead;
  close(comm.alive);
  for (int rank = 0; rank < comm.size; ++rank) {
    if (!has_gone(comm, rank)) return;
  }
  std::error_code ignored;
  fs::remove_all(comm.folder, ignored);
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (fs::temp_directory_path() / "nccl-XXXXXX").string().copy(id->internal, sizeof id->internal - 1);
  return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config == nullptr || config->blocking != 0)
    stop("a communicator that blocks is not supported");
  id.internal[sizeof id.internal - 1] = '\0';
  if (rank < 0 || rank >= size || !fs::is_directory(id.internal)) return ncclInvalidArgument;
  ncclComm& comm = *(*made = new ncclComm{id.internal, rank, size});
  return with_comm(&comm, [&](Machine& machine) {
    comm.device = comm.header.device = machine.current_device().index;
    comm.alive = open(comm.file("alive", rank).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    flock(comm.alive, LOCK_EX);
    post(comm, nullptr, 0);
    return ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const ncclResult_t result = with_comm(comm, [&](Machine& machine) {
    if (comm->state == ncclInProgress) comm->state = make_progress(machine, *comm);
    *state = comm->state;
    return ncclSuccess;
  });
  usleep(100);  // There may be more ranks than cores.
  return result;
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t handle) {
  return with_comm(comm, [&](Machine& machine) {
    check_ready(*comm);
    if (comm->life != ncclComm::Life::Open) stop("a collective after ncclCommFinalize");
    if (op != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) stop("an unknown reduction");
    const ncclComm::Header header{comm->device, count, type};
    const std::size_t bytes = bytes_of(header);
    for (const void* buffer : {source, static_cast<const void*>(target)}) {
      const Allocation* found = machine.memory.find(address_of(buffer));
      if (count > 0 && (!found || found->owner != comm->device)) return ncclInvalidArgument;
    }
    if (source != target && address_of(source) < address_of(target) + bytes &&
        address_of(target) < address_of(source) + bytes) {
      stop("the buffers of a collective overlap, but it is not in place");
    }
    Stream& stream = machine.stream(handle);
    if (stream.capture) stop("a captured collective is not supported");
    if (stream.device != comm->device) return ncclUnhandledCudaError;

    ++comm->calls;
    comm->header = header;
    comm->target = target;
    comm->stream = &stream;
    Work work("ncclAllReduce", stream, Work::Kind::Kernel);
    post(*comm, count > 0 ? work.use(address_of(source), bytes, false) : nullptr, bytes);
    return ncclInProgress;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return with_comm(comm, [&](Machine& machine) {
    check_ready(*comm);
    if (comm->stream) machine.wait_for(comm->stream->progress);
    comm->life = ncclComm::Life::Finalized;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return with_comm(comm, [&](Machine& machine) {
    if (comm->life != ncclComm::Life::Finalized) stop("a communicator was not finalised first");
    leave(machine, *comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return with_comm(comm, [&](Machine& machine) {
    leave(machine, *comm);
    return ncclSuccess;
  });
}

const char* ncclGetLastError(ncclComm_t) { return last_error.c_str(); }

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    default: return "unhandled error";
  }
}

}  // extern "C"
