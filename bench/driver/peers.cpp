#include "bench/driver/peers.h"

#include <functional>
#include <iostream>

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

/// Adds to `peers`. A function that returns a string returns the version of what it added.
struct Finder {
  Peers& peers;
  const Options& options;
  Toolchain& toolchain;
  Workers& workers;

  worker::Message ask_once(const Worker& who, const worker::Message& request) const {
    worker::Message answer = workers.ask(who, request);
    workers.end(who);
    return answer;
  }

  /// Sets `command` once the worker has answered.
  std::string add_worker(Strings& command, const Strings& argv) const {
    std::string version = ask_once({argv}, {"describe"}).at(0);
    command = argv;
    return version;
  }

  /// A Python file needs the `command` of its worker.
  std::string add_kernels(const std::string& file, Role role, const Strings& command = {}) const {
    constexpr std::size_t kFields = 4;
    const worker::Message answer = ask_once({command, file}, {"kernels", file});
    if (answer.size() == 1) {
      throw std::runtime_error(command.empty() ? "it defines no accrue::bench::Kernel"
                                               : "it has no function marked @accrue_bench.kernel");
    }
    for (std::size_t at = 1; at + kFields <= answer.size(); at += kFields) {
      for (const Types& types : parse_types(split(answer[at + 1], " "))) {
        peers.kernels.push_back({answer[at], role, file, static_cast<int>(at / kFields), types,
                                 answer[at + 2] == "cuda", answer[at + 3] == "strided", command});
      }
    }
    return answer[0];
  }

  /// Calls `add` with what the flag names in this run, or else last did, which may be nothing. A
  /// place is remembered only if that succeeds.
  void at_place(const std::string& flag, const std::function<void(std::string)>& add) const {
    const std::string& given = options.peer_folders.at(flag);
    const fs::path memo = toolchain.cache().path("bench-" + flag + "-place");
    add(given.empty() && fs::exists(memo) ? read_file(memo) : given);
    if (!given.empty()) write_file(memo, fs::exists(given) ? fs::absolute(given).string() : given);
  }

  void add_python_kernels(const fs::path& file, const std::string& python) const {
    try {
      add_kernels(fs::absolute(file), Role::User,
                  {python, "-B", toolchain.files() / "bench/peers/python_kernels.py"});
    } catch (const std::exception& error) {
      if (const auto* failure = dynamic_cast<const WorkFailed*>(&error))
        std::cerr << failure->traceback;
      throw std::runtime_error(std::string(error.what()) + ". It ran in " + in_quotes(python) +
                               "; --pytorch names another Python, of 3.10 or later");
    }
  }

  std::string add_libtorch(const std::string& place) const {
    const Probe torch = probe(locate(place));
    const fs::path library = torch.installation.library.value_or("");
    if (library.empty()) throw std::runtime_error(in_quotes(place) + " has no libtorch_cpu.so");
    peers.libtorch_flags = concat({flags_for(torch), {"-DBENCH_LIBTORCH"}});
    peers.libtorch_folder = library.parent_path();
    const Strings flags = concat({peers.libtorch_flags,
                                  library_folder_flags(peers.libtorch_folder),
                                  {"-ltorch_cpu", "-lc10"}});
    const Strings sources{"peers/libtorch.cpp",     "worker/layout.cpp",
                          "workloads/engine.cpp",   "workloads/families.cpp",
                          "workloads/networks.cpp", "workloads/operands.cpp",
                          "workloads/products.cpp", "workloads/steps.cpp"};
    return add_worker(peers.libtorch,
                      {toolchain.peer_program("libtorch", sources, flags, library)});
  }

  std::string add_pytorch(const std::string& place) const {
    try {
      return add_worker(peers.pytorch, {place, toolchain.files() / "bench/peers/pytorch.py"});
    } catch (const WorkerLost& error) {
      throw std::runtime_error(in_quotes(place) + " must be Python 3.10 or later with torch, but " +
                               error.what());
    }
  }

  std::string add_ggml(const std::string& place) const {
    const fs::path libraries = folder_with(place, {"lib", "lib64"}, "libggml.so");
    Strings flags = library_folder_flags(libraries);
    append(flags,
           {"-isystem", folder_with(place, {"include"}, "ggml-opt.h"), "-lggml", "-lggml-base"});
    return add_worker(peers.ggml, {toolchain.peer_program("ggml", {"peers/ggml.cpp"}, flags,
                                                          libraries / "libggml.so")});
  }

  std::string add_eigen(const std::string& place) const {
    const fs::path headers =
        folder_with(place.empty() ? "/usr" : place,
                    {"", "eigen3", "local/include/eigen3", "include/eigen3"}, "Eigen/Core");
    return add_kernels(toolchain.peer_library("Eigen", "peers/eigen.cpp", {"-isystem", headers},
                                              headers / "Eigen/Core"),
                       Role::Peer);
  }

  std::string add_openblas(const std::string& place) const {
    const std::string file = "libopenblas.so.0";
    Strings flags;
    if (!place.empty())
      flags = library_folder_flags(folder_with(place, {"", "lib", "lib64"}, file));
    flags.push_back("-l:" + file);
    return add_kernels(toolchain.peer_library("OpenBLAS", "peers/openblas.cpp", flags, {}),
                       Role::Peer);
  }

  void add_cuda() const {
    peers.versions["cuBLAS"] = add_kernels(worker::kCudaLibrary, Role::Peer);
    try {
      const fs::path library = toolchain.cuda_peer_library("CUB", "peers/cuda/cub.cu");
      peers.versions["CUB"] = add_kernels(library, Role::Peer);
    } catch (const std::exception& error) {
      peers.missing["CUB"] =
          std::string("put the nvcc of CUDA 12.9 or later on the path (") + error.what() + ")";
    }
  }
};

struct Known {
  const char* name;
  decltype(&Finder::add_libtorch) add;
  const char* how_to_get;
};

const std::map<std::string, Known> kKnown{
    {"libtorch",
     {"libtorch", &Finder::add_libtorch,
      "pass --libtorch with a libtorch folder, or a Python that has torch; for one, run "
      "`micromamba create -p DIR -c conda-forge 'libtorch=*=cpu_mkl*'`"}},
    {"pytorch",
     {"PyTorch", &Finder::add_pytorch,
      "pass --pytorch with a Python that has torch; for one, run "
      "`micromamba create -p DIR -c conda-forge 'pytorch=*=cpu_mkl*'` and pass DIR/bin/python"}},
    {"ggml",
     {"ggml", &Finder::add_ggml,
      "pass --ggml with the folder that it is installed in; for one, run "
      "`micromamba create -p DIR -c conda-forge 'llama.cpp=*=cpu_mkl*'`"}},
    {"eigen",
     {"Eigen", &Finder::add_eigen,
      "install libeigen3-dev and a C++ compiler, or pass --eigen DIR"}},
    {"openblas",
     {"OpenBLAS", &Finder::add_openblas,
      "install libopenblas0 and a C++ compiler, or pass --openblas DIR"}}};

}  // namespace

void add_user_kernels(Peers& peers, const Options& options, Toolchain& toolchain,
                      Workers& workers) {
  const Finder finder{peers, options, toolchain, workers};
  for (const std::string& file : options.kernels) {
    if (!fs::is_regular_file(file)) {
      throw std::runtime_error("--kernel: there is no file " + in_quotes(file));
    }
    const fs::path library = file.ends_with(".py") ? "" : toolchain.kernel_library(file);
    try {
      if (library.empty()) {
        finder.at_place("pytorch", [&](const std::string& python) {
          finder.add_python_kernels(file, python.empty() ? "python3" : python);
        });
      } else {
        finder.add_kernels(library, Role::User);
      }
    } catch (const std::exception& error) {
      throw std::runtime_error("--kernel " + in_quotes(file) + ": " + error.what());
    }
  }
}

void add_peer(Peers& peers, const std::string& flag, const Options& options, Toolchain& toolchain,
              Workers& workers) {
  const Finder finder{peers, options, toolchain, workers};
  if (flag == "cuda") return finder.add_cuda();
  const Known& peer = kKnown.at(flag);
  try {
    finder.at_place(flag, [&](const std::string& place) {
      if (place.empty() && is_one_of(flag, {"libtorch", "pytorch", "ggml"})) {
        peers.missing[peer.name] = peer.how_to_get;
      } else {
        peers.versions[peer.name] = (finder.*peer.add)(place);
      }
    });
  } catch (const std::exception& error) {
    if (options.peer_folders.at(flag).empty()) {
      peers.missing[peer.name] = std::string(peer.how_to_get) + " (" + error.what() + ")";
    } else if (dynamic_cast<const ToolError*>(&error) != nullptr) {
      throw;
    } else {
      throw std::runtime_error("--" + flag + ": " + error.what());
    }
  }
}

}  // namespace cli::bench
