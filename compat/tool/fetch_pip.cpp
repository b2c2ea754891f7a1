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

Strings pip_options(const std::string& index_url) {
  Strings options{"--only-binary=:all:", "--no-input", "--disable-pip-version-check"};
  if (!index_url.empty()) append(options, {"--index-url", index_url});
  return options;
}

class Pip {
 public:
  explicit Pip(const std::string& index_url)
      : program_(find_pip()), options_(pip_options(index_url)) {}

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

  /// As `choose`, among the releases that have a wheel for this Python.
  std::string choose_from_index(const Request& request) const {
    Strings words{"index", "versions", "torch"};
    if (!find_first(request.text, "^[0-9.]+([a-z])").empty()) words.emplace_back("--pre");
    const Finished listing =
        run_checked(concat({program_, words, options_}), "pip cannot list the releases of torch");
    return request.choose(split(find_first(listing.output, "^Available versions:(.*)$"), ","),
                          "pip's index");
  }

 private:
  Strings program_;
  Strings options_;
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

/// Returns the name of the release's cache entry, which ends in `suffix`. If it is not complete,
/// `fill` gets its folder and the release that `choose` gives.
std::string cached_release(const Request& request, const std::string& suffix, const Cache& cache,
                           const Progress& progress, const std::function<std::string()>& choose,
                           const std::function<void(const fs::path&, const std::string&)>& fill) {
  std::string entry = "pip-" + request.text + suffix;
  if (request.is_exact() && cache.has(entry)) return entry;
  progress("searching pip's index");
  const std::string release = choose();
  if (release != request.text) progress("using release " + release);
  // An index of CPU wheels answers 2.9.1 with 2.9.1+cpu. The next run must find it unasked.
  if (!request.is_exact() || !release.starts_with(request.text + '+')) {
    entry = "pip-" + release + suffix;
  }
  cache.get(entry, progress, [&](const fs::path& folder) {
    progress("downloading torch==" + release);
    fill(folder, release);
    locate(folder);  // Throws, so that an install without PyTorch is never marked complete.
  });
  return entry;
}

}  // namespace

fs::path fetch_from_pip(const Request& request, const std::string& index_url, const Cache& cache,
                        const Progress& progress) {
  std::optional<Pip> pip;
  const std::string entry = cached_release(
      request, index_url.empty() ? "" : "-" + digest(index_url), cache, progress,
      [&] { return pip.emplace(index_url).choose(request); },
      [&](const fs::path& folder, const std::string& release) {
        pip->install(folder, {"--no-deps", "torch==" + release});
        // The libraries look for CUDA's here.
        fs::create_directory_symlink("../" + folder.filename().string() + "-cuda/nvidia",
                                     folder / "nvidia");
      });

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

fs::path fetch_python_from_pip(const Request& request, const std::string& index_url,
                               const Cache& cache, const Progress& progress) {
  const std::optional<fs::path> python = find_python();
  if (!python) {
    throw std::runtime_error(
        "an environment from pip needs Python, and PATH has none. Install it, or pass --source "
        "conda");
  }
  // A virtualenv works only with the Python that made it.
  const Strings ask{*python, "-c", "import sys; print(sys.base_prefix, sys.version_info[:2])"};
  const std::string which = run_checked(ask, "cannot run " + in_quotes(*python)).output;
  const auto fill = [&](const fs::path& folder, const std::string& release) {
    run_checked({*python, "-m", "venv", folder}, "cannot make a virtualenv");
    // With -I, pip cannot take a package in PYTHONPATH for an installed one.
    const Strings install{folder / "bin/python", "-I", "-m", "pip", "install", "--no-user"};
    run_checked(concat({install, {"torch==" + release}, pip_options(index_url)}),
                "pip cannot install torch==" + release);
    // PyTorch's own indexes do not have these.
    run_checked(concat({install, python_tools(release), pip_options("")}),
                "pip cannot install " + join(python_tools(release), ", "));
  };
  return cache.path(cached_release(
      request, "-python-" + digest(which + index_url), cache, progress,
      [&] { return Pip(index_url).choose_from_index(request); }, fill));
}

}  // namespace cli
