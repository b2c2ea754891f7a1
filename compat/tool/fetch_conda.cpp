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

/// mamba's and conda's JSON differ in all but the packages' file names.
std::string list_packages(const Progress& progress) {
  progress("searching conda-forge");
  const Strings search = conda_command("search", {"--json", "libtorch"});
  return run_checked(search, "cannot search conda-forge for libtorch").output;
}

Strings releases_with_build(const std::string& packages, const std::string& build) {
  return find_all(packages, "\"libtorch-([0-9.]+)-" + build);
}

std::string to_text(const Version& version) {
  return std::to_string(version.major) + '.' + std::to_string(version.minor) + '.' +
         std::to_string(version.patch);
}

}  // namespace

fs::path fetch_from_conda(const Request& request, const Cache& cache, const Progress& progress) {
  std::string packages;
  const auto choose = [&] {
    if (packages.empty()) packages = list_packages(progress);
    return request.choose(releases_with_build(packages, "cpu"), "conda-forge");
  };
  const std::string release = request.is_exact() ? to_text(*request.version) : choose();
  if (release != request.text) progress("using release " + release);

  const std::string whole = "conda-" + release;
  const bool alone = request.compile_only && !cache.has(whole);
  return cache.get(alone ? whole + "-no-deps" : whole, progress, [&](const fs::path& prefix) {
    const std::string listed = choose();
    // The other builds bring MKL, which doubles the download.
    const bool has_generic = is_one_of(listed, releases_with_build(packages, "cpu_generic"));
    const std::string spec = "libtorch=" + listed + (has_generic ? "=cpu_generic*" : "=cpu*");
    progress("downloading " + spec);
    Strings arguments{"--yes", "--quiet", "--prefix", prefix, spec};
    if (alone) arguments.emplace_back("--no-deps");
    run_checked(conda_command("create", arguments), "cannot install " + spec + " from conda-forge");
    locate(prefix);  // Throws, so that an install without PyTorch is never marked complete.
  });
}

}  // namespace cli
