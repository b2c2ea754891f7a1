#include "bench/driver/peers.h"

#include "bench/own/entry.h"
#include "cli/support/compiler.h"
#include "cli/support/process.h"
#include "compat/tool/probe.h"

namespace cli::bench {
namespace {

/// The first of `places` in `folder` that has `file`.
fs::path folder_with(const fs::path& folder, const Strings& places, const std::string& file) {
  for (const std::string& place : places) {
    if (fs::exists(folder / place / file)) return fs::absolute(folder / place);
  }
  throw std::runtime_error(in_quotes(folder) + " has no " + file);
}

worker::Message ask_once(Workers& workers, const Worker& who, const worker::Message& request) {
  worker::Message answer = workers.ask(who, request);
  workers.end(who);
  return answer;
}

/// Returns the library's version.
std::string add_kernels(Peers& peers, const std::string& library, Role role, Workers& workers) {
  constexpr std::size_t kFields = 5;
  const worker::Message answer = ask_once(workers, {.pool = library}, {"kernels", library});
  if (answer.size() == 1) throw std::runtime_error("it defines no accrue::bench::Kernel");
  for (std::size_t at = 1; at + kFields <= answer.size(); at += kFields) {
    peers.kernels.push_back({answer[at], role, library, static_cast<int>(at / kFields),
                             parse_types({answer[at + 1] + ":" + answer[at + 2]})[0],
                             answer[at + 3] == "cuda", answer[at + 4] == "strided"});
  }
  return answer[0];
}

// Each of these five adds the peer that is in `place`, and returns its version.

std::string add_libtorch(Peers& peers, const std::string& place, Toolchain& toolchain,
                         Workers& workers) {
  const Probe torch = probe(locate(place));
  const fs::path library = torch.installation.library.value_or("");
  if (library.empty()) throw std::runtime_error(in_quotes(place) + " has no libtorch_cpu.so");
  const Strings compile_flags = concat({flags_for(torch), {"-DBENCH_LIBTORCH"}});
  const Strings flags = concat(
      {compile_flags, library_folder_flags(library.parent_path()), {"-ltorch_cpu", "-lc10"}});
  const std::string program = toolchain.peer_program(
      "libtorch",
      {"peers/libtorch.cpp", "worker/contents.cpp", "worker/layout.cpp", "workloads/engine.cpp",
       "workloads/families.cpp", "workloads/networks.cpp", "workloads/operands.cpp",
       "workloads/products.cpp", "workloads/steps.cpp"},
      flags, library);
  std::string version = ask_once(workers, {.command = {program}}, {"describe"}).at(0);
  peers.libtorch = {program};
  peers.libtorch_flags = compile_flags;
  peers.libtorch_folder = library.parent_path();
  return version;
}

std::string add_pytorch(Peers& peers, const std::string& place, Toolchain& toolchain,
                        Workers& workers) {
  const Strings command{place, toolchain.files() / "bench/peers/pytorch.py"};
  try {
    std::string version = ask_once(workers, {command}, {"describe"}).at(0);
    peers.pytorch = command;
    return version;
  } catch (const WorkerLost& error) {
    throw std::runtime_error(in_quotes(place) + " must be Python 3.10 or later with torch, but " +
                             error.what());
  }
}

std::string add_ggml(Peers& peers, const std::string& place, Toolchain& toolchain,
                     Workers& workers) {
  const fs::path libraries = folder_with(place, {"lib", "lib64"}, "libggml.so");
  Strings flags = library_folder_flags(libraries);
  append(flags,
         {"-isystem", folder_with(place, {"include"}, "ggml-opt.h"), "-lggml", "-lggml-base"});
  const std::string program =
      toolchain.peer_program("ggml", {"peers/ggml.cpp"}, flags, libraries / "libggml.so");
  std::string version = ask_once(workers, {.command = {program}}, {"describe"}).at(0);
  peers.ggml = {program};
  return version;
}

std::string add_eigen(Peers& peers, const std::string& place, Toolchain& toolchain,
                      Workers& workers) {
  const fs::path headers =
      folder_with(place.empty() ? "/usr" : place,
                  {"", "eigen3", "local/include/eigen3", "include/eigen3"}, "Eigen/Core");
  const fs::path library = toolchain.peer_library("Eigen", "peers/eigen.cpp", {"-isystem", headers},
                                                  headers / "Eigen/Core");
  return add_kernels(peers, library, Role::Peer, workers);
}

std::string add_openblas(Peers& peers, const std::string& place, Toolchain& toolchain,
                         Workers& workers) {
  const std::string file = "libopenblas.so.0";
  Strings flags;
  if (!place.empty()) flags = library_folder_flags(folder_with(place, {"", "lib", "lib64"}, file));
  flags.push_back("-l:" + file);
  return add_kernels(peers, toolchain.peer_library("OpenBLAS", "peers/openblas.cpp", flags, {}),
                     Role::Peer, workers);
}

void add_cuda(Peers& peers, Toolchain& toolchain, Workers& workers) {
  peers.versions["cuBLAS"] = add_kernels(peers, worker::kCudaLibrary, Role::Peer, workers);
  try {
    const fs::path library = toolchain.cuda_peer_library("CUB", "peers/cuda/cub.cu");
    peers.versions["CUB"] = add_kernels(peers, library, Role::Peer, workers);
  } catch (const std::exception& error) {
    peers.missing["CUB"] =
        std::string("put the nvcc of CUDA 12.9 or later on the path (") + error.what() + ")";
  }
}

struct Known {
  const char* name;
  decltype(&add_libtorch) add;
  const char* how_to_get;
};

const std::map<std::string, Known> kKnown{
    {"libtorch",
     {"libtorch", add_libtorch,
      "pass --libtorch with a libtorch folder, or a Python that has torch; for one, run "
      "`micromamba create -p DIR -c conda-forge 'libtorch=*=cpu_mkl*'`"}},
    {"pytorch",
     {"PyTorch", add_pytorch,
      "pass --pytorch with a Python that has torch; for one, run "
      "`micromamba create -p DIR -c conda-forge 'pytorch=*=cpu_mkl*'` and pass DIR/bin/python"}},
    {"ggml",
     {"ggml", add_ggml,
      "pass --ggml with the folder that it is installed in; for one, run "
      "`micromamba create -p DIR -c conda-forge 'llama.cpp=*=cpu_mkl*'`"}},
    {"eigen",
     {"Eigen", add_eigen, "install libeigen3-dev and a C++ compiler, or pass --eigen DIR"}},
    {"openblas",
     {"OpenBLAS", add_openblas,
      "install libopenblas0 and a C++ compiler, or pass --openblas DIR"}}};

}  // namespace

void add_user_kernels(Peers& peers, const Options& options, Toolchain& toolchain,
                      Workers& workers) {
  for (const std::string& file : options.kernels) {
    const fs::path library = toolchain.kernel_library(file);
    try {
      add_kernels(peers, library, Role::User, workers);
    } catch (const std::exception& error) {
      throw std::runtime_error("--kernel " + in_quotes(file) + ": " + error.what());
    }
  }
}

void add_peer(Peers& peers, const std::string& flag, const Options& options, Toolchain& toolchain,
              Workers& workers) {
  if (flag == "cuda") return add_cuda(peers, toolchain, workers);
  const Known& peer = kKnown.at(flag);
  const std::string& given = options.peer_folders.at(flag);
  std::string place = given;
  try {
    const fs::path memo = toolchain.cache().path("bench-" + flag + "-place");
    if (place.empty() && fs::exists(memo)) place = read_file(memo);
    if (place.empty() && is_one_of(flag, {"libtorch", "pytorch", "ggml"})) {
      peers.missing[peer.name] = peer.how_to_get;
      return;
    }
    peers.versions[peer.name] = peer.add(peers, place, toolchain, workers);
    if (!given.empty()) write_file(memo, fs::exists(given) ? fs::absolute(given).string() : given);
  } catch (const std::exception& error) {
    if (given.empty()) {
      peers.missing[peer.name] = std::string(peer.how_to_get) + " (" + error.what() + ")";
    } else if (dynamic_cast<const ToolError*>(&error) != nullptr) {
      throw;
    } else {
      throw std::runtime_error("--" + flag + ": " + error.what());
    }
  }
}

}  // namespace cli::bench
