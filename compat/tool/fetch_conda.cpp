#include "cli/support/process.h"
#include "compat/tool/fetch.h"
#include "compat/tool/installation.h"

namespace cli {
namespace {

Strings conda_command(const std::string& verb, const Strings& arguments) {
  // An activated shell has these as functions, and names the programs in the variables.
  for (const std::string& name : Strings{"micromamba", environment("MAMBA_EXE"), "mamba", "conda",
                                         environment("CONDA_EXE")}) {
    const std::optional<fs::path> tool = find_program(name);
    if (tool) return concat({{*tool, verb, "--override-channels", "-c", "conda-forge"}, arguments});
  }
  throw std::runtime_error(
      "fetching from conda-forge needs micromamba, mamba or conda, and PATH has none. Install "
      "micromamba (https://mamba.readthedocs.io), or pass --source pip");
}

std::string to_text(const Version& version) {
  return std::to_string(version.major) + '.' + std::to_string(version.minor) + '.' +
         std::to_string(version.patch);
}

/// The CPU build of libtorch or pytorch that a request means. It searches only if it has to.
class CondaPackage {
 public:
  CondaPackage(const char* name, const Request& request, const Progress& progress)
      : name_(name), request_(request), progress_(progress) {}

  std::string release() {
    std::string release = request_.is_exact() ? to_text(*request_.version) : choose();
    if (release != request_.text) progress_("using release " + release);
    return release;
  }

  void install(const fs::path& prefix, const Strings& more) {
    const std::string listed = choose();
    // The other builds bring MKL, which doubles the download.
    const bool has_generic = is_one_of(listed, releases_with_build("cpu_generic"));
    const std::string spec = name_ + '=' + listed + (has_generic ? "=cpu_generic*" : "=cpu*");
    progress_("downloading " + spec);
    const Strings arguments = concat({{"--yes", "--quiet", "--prefix", prefix, spec}, more});
    run_checked(conda_command("create", arguments), "cannot install " + spec + " from conda-forge");
    locate(prefix);  // Throws, so that an install without PyTorch is never marked complete.
  }

 private:
  std::string choose() { return request_.choose(releases_with_build("cpu"), "conda-forge"); }

  /// mamba's and conda's JSON differ in all but the packages' file names.
  Strings releases_with_build(const std::string& build) {
    if (listing_.empty()) {
      progress_("searching conda-forge");
      const Strings search = conda_command("search", {"--json", name_});
      listing_ = run_checked(search, "cannot search conda-forge for " + name_).output;
    }
    return find_all(listing_, '"' + name_ + "-([0-9.]+)-" + build);
  }

  std::string name_;
  const Request& request_;
  const Progress& progress_;
  std::string listing_;
};

}  // namespace

fs::path fetch_from_conda(const Request& request, const Cache& cache, const Progress& progress) {
  CondaPackage package("libtorch", request, progress);
  const std::string whole = "conda-" + package.release();
  const bool alone = request.compile_only && !cache.has(whole);
  return cache.get(alone ? whole + "-no-deps" : whole, progress, [&](const fs::path& prefix) {
    package.install(prefix, alone ? Strings{"--no-deps"} : Strings{});
  });
}

fs::path fetch_python_from_conda(const Request& request, const Cache& cache,
                                 const Progress& progress) {
  CondaPackage package("pytorch", request, progress);
  const std::string release = package.release();
  return cache.get("conda-" + release + "-python", progress,
                   [&](const fs::path& prefix) { package.install(prefix, python_tools(release)); });
}

}  // namespace cli
