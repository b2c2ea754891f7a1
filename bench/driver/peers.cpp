#include "bench/driver/peers.h"

#include "bench/own/entry.h"
#include "cli/support/compiler.h"
#include "cli/support/process.h"
#include "compat/tool/probe.h"

namespace cli::bench {
namespace {

struct Known {
  const char* name;
  const char* how_to_get;
};

Known known(const std::string& flag) {
  if (flag == "libtorch") {
    return {"libtorch",
            "pass --libtorch with a libtorch folder, or a Python that has torch; for one, run "
            "`micromamba create -p DIR -c conda-forge 'libtorch=*=cpu_mkl*'`"};
  }
  if (flag == "ggml") {
    return {"ggml",
            "pass --ggml with the folder that it is installed in; for one, run "
            "`micromamba create -p DIR -c conda-forge 'llama.cpp=*=cpu_mkl*'`"};
  }
  if (flag == "eigen")
    return {"Eigen", "install libeigen3-dev and a C++ compiler, or pass --eigen DIR"};
  return {"OpenBLAS", "install libopenblas0 and a C++ compiler, or pass --openblas DIR"};
}

/// The first of `places` in `folder` that has `file`.
fs::path folder_with(const fs::path& folder, const Strings& places, const std::string& file) {
  for (const std::string& place : places) {
    if (fs::exists(folder / place / file)) return fs::absolute(folder / place);
  }
  throw std::runtime_error(in_quotes(folder) + " has no " + file);
}

}  // namespace

worker::Message PeerFinder::ask_once(const Worker& who, const worker::Message& request) {
  worker::Message answer = workers_.ask(who, request);
  workers_.end(who);
  return answer;
}

std::string PeerFinder::add_kernels(Peers& peers, const std::string& library, Role role) {
  constexpr std::size_t kFields = 5;
  const worker::Message answer = ask_once({.pool = library}, {"kernels", library});
  if (answer.size() == 1) throw std::runtime_error("it defines no accrue::bench::Kernel");
  for (std::size_t at = 1; at + kFields <= answer.size(); at += kFields) {
    peers.kernels.push_back({answer[at], role, library, static_cast<int>(at / kFields),
                             parse_types({answer[at + 1] + ":" + answer[at + 2]})[0],
                             answer[at + 3] == "cuda", answer[at + 4] == "strided"});
  }
  return answer[0];
}

void PeerFinder::add_user_kernels(Peers& peers) {
  for (const std::string& file : options_.kernels) {
    const fs::path library = toolchain_.kernel_library(file, devices_);
    try {
      add_kernels(peers, library, Role::User);
    } catch (const std::exception& error) {
      throw std::runtime_error("--kernel " + in_quotes(file) + ": " + error.what());
    }
  }
}

std::string PeerFinder::add_libtorch(Peers& peers, const std::string& place) {
  const Probe torch = probe(locate(place));
  const fs::path library = torch.installation.library.value_or("");
  if (library.empty()) throw std::runtime_error(in_quotes(place) + " has no libtorch_cpu.so");
  Strings compile_flags = flags_for(torch);
  compile_flags.emplace_back("-DBENCH_LIBTORCH");
  Strings flags = compile_flags;
  append(flags, library_folder_flags(library.parent_path()));
  append(flags, {"-ltorch_cpu", "-lc10"});
  const std::string program = toolchain_.peer_program(
      "libtorch",
      {"peers/libtorch.cpp", "worker/contents.cpp", "worker/layout.cpp", "workloads/engine.cpp",
       "workloads/families.cpp", "workloads/operands.cpp", "workloads/products.cpp",
       "workloads/steps.cpp"},
      flags, library);
  std::string version = ask_once({program}, {"describe"}).at(0);
  peers.libtorch = program;
  peers.libtorch_flags = compile_flags;
  peers.libtorch_folder = library.parent_path();
  return version;
}

std::string PeerFinder::add_ggml(Peers& peers, const fs::path& folder) {
  const fs::path libraries = folder_with(folder, {"lib", "lib64"}, "libggml.so");
  Strings flags = library_folder_flags(libraries);
  append(flags,
         {"-isystem", folder_with(folder, {"include"}, "ggml-opt.h"), "-lggml", "-lggml-base"});
  const std::string program =
      toolchain_.peer_program("ggml", {"peers/ggml.cpp"}, flags, libraries / "libggml.so");
  std::string version = ask_once({program}, {"describe"}).at(0);
  peers.ggml = program;
  return version;
}

std::string PeerFinder::add_eigen(Peers& peers, const fs::path& folder) {
  const fs::path headers =
      folder_with(folder.empty() ? "/usr" : folder,
                  {"", "eigen3", "local/include/eigen3", "include/eigen3"}, "Eigen/Core");
  const fs::path library = toolchain_.peer_library("Eigen", "peers/eigen.cpp",
                                                   {"-isystem", headers}, headers / "Eigen/Core");
  return add_kernels(peers, library, Role::Peer);
}

std::string PeerFinder::add_openblas(Peers& peers, const fs::path& folder) {
  const std::string file = "libopenblas.so.0";
  Strings flags;
  if (!folder.empty())
    flags = library_folder_flags(folder_with(folder, {"", "lib", "lib64"}, file));
  flags.push_back("-l:" + file);
  return add_kernels(peers, toolchain_.peer_library("OpenBLAS", "peers/openblas.cpp", flags, {}),
                     Role::Peer);
}

void PeerFinder::add_cuda(Peers& peers) {
  peers.versions["cuBLAS"] = add_kernels(peers, worker::kCudaLibrary, Role::Peer);
  try {
    const fs::path library = toolchain_.cuda_peer_library("CUB", "peers/cuda/cub.cu", devices_);
    peers.versions["CUB"] = add_kernels(peers, library, Role::Peer);
  } catch (const std::exception& error) {
    peers.missing["CUB"] =
        std::string("put the nvcc of CUDA 12.9 or later on the path (") + error.what() + ")";
  }
}

void PeerFinder::add(Peers& peers, const std::string& flag) {
  if (flag == "cuda") return add_cuda(peers);
  const Known peer = known(flag);
  const std::string& given = options_.peer_folders.at(flag);
  std::string place = given;
  try {
    const fs::path memo = toolchain_.cache().path("bench-" + flag + "-place");
    if (place.empty() && fs::exists(memo)) place = read_file(memo);
    if (place.empty() && (flag == "libtorch" || flag == "ggml")) {
      peers.missing[peer.name] = peer.how_to_get;
      return;
    }
    peers.versions[peer.name] = flag == "libtorch" ? add_libtorch(peers, place)
                                : flag == "ggml"   ? add_ggml(peers, place)
                                : flag == "eigen"  ? add_eigen(peers, place)
                                                   : add_openblas(peers, place);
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
