#include "cli/support/process.h"
#include "compat/tool/fetch.h"
#include "compat/tool/installation.h"

namespace cli {
namespace {

Strings find_pip() {
  const std::optional<fs::path> python = find_python();
  if (python && run({*python, "-m", "pip", "--version"}).ok()) return {*python, "-m", "pip"};
  for (const char* name : {"pip3", "pip"}) {
    if (const std::optional<fs::path> pip = find_program(name)) return {*pip};
  }
  throw std::runtime_error(
      "fetching a wheel needs pip, and PATH has none. Install it (python3-pip on Debian and "
      "Ubuntu), or pass --source conda");
}

class Pip {
 public:
  explicit Pip(const std::string& index_url) : program_(find_pip()) {
    if (!index_url.empty()) append(options_, {"--index-url", index_url});
  }

  /// The release that `request` means, as the index spells it.
  std::string choose(const Request& request) {
    try {
      return choose_from_index(request);
    } catch (const std::runtime_error&) {
      // The C++ library is the same in every wheel of a release, and from 2.0 on each has had one
      // for this Python.
      append(options_, {"--python-version", "3.11"});
      return choose_from_index(request);
    }
  }

  void install(const fs::path& folder, const Strings& arguments) const {
    const Strings words{"install", "--no-compile", "--no-user", "--target", folder};
    run_checked(concat({program_, words, arguments, options_}),
                "pip cannot install " + arguments.back());
  }

 private:
  std::string choose_from_index(const Request& request) const {
    Strings words{"index", "versions", "torch"};
    if (!find_first(request.text, "^[0-9.]+([a-z])").empty()) words.emplace_back("--pre");
    const Finished listing =
        run_checked(concat({program_, words, options_}), "pip cannot list the releases of torch");
    return request.choose(split(find_first(listing.output, "^Available versions:(.*)$"), ","),
                          "pip's index");
  }

  Strings program_;
  Strings options_{"--only-binary=:all:", "--no-input", "--disable-pip-version-check"};
};

/// A CUDA wheel depends on gigabytes of others, but its libtorch_cpu.so loads only the CUDA runtime
/// and CUPTI. Returns the wheel's own pins for those two; a CPU wheel has none.
Strings cuda_requirements(const fs::path& folder) {
  Strings requirements;
  for (const fs::path& info : entries(folder, "torch-")) {
    if (info.extension() != ".dist-info") continue;
    const std::string metadata = read_file(info / "METADATA");
    append(requirements, find_all(metadata, "^Requires-Dist: (nvidia-cuda-(runtime|cupti).*)$"));
    for (const std::string& pin : find_all(metadata, "^Requires-Dist: cuda-toolkit[^]]*](.*)$")) {
      requirements.push_back("cuda-toolkit[cudart,cupti]" + pin);
    }
  }
  return requirements;
}

}  // namespace

fs::path fetch_from_pip(const Request& request, const std::string& index_url, const Cache& cache,
                        const Progress& progress) {
  const auto entry_of = [&](const std::string& release) {
    return "pip-" + release + (index_url.empty() ? "" : "-" + digest(index_url));
  };
  std::string entry = entry_of(request.text);
  if (!request.is_exact() || !cache.has(entry)) {
    Pip pip(index_url);
    progress("searching pip's index");
    const std::string release = pip.choose(request);
    if (release != request.text) progress("using release " + release);
    // An index of CPU wheels answers 2.9.1 with 2.9.1+cpu. The next run must find it unasked.
    if (!request.is_exact() || !release.starts_with(request.text + '+')) entry = entry_of(release);
    cache.get(entry, progress, [&](const fs::path& folder) {
      progress("downloading torch==" + release);
      pip.install(folder, {"--no-deps", "torch==" + release});
      locate(folder);  // Throws, so that an install without PyTorch is never marked complete.
      // The libraries look for CUDA's here.
      fs::create_directory_symlink("../" + entry + "-cuda/nvidia", folder / "nvidia");
    });
  }

  fs::path wheel = cache.path(entry);
  if (const Strings cuda = cuda_requirements(wheel); !cuda.empty() && !request.compile_only) {
    cache.get(entry + "-cuda", progress, [&](const fs::path& folder) {
      progress("downloading the CUDA libraries that libtorch_cpu.so loads");
      fs::create_directory(folder);
      Pip(index_url).install(folder, cuda);
    });
  }
  return wheel;
}

}  // namespace cli
