#include "bench/driver/toolchain.h"

#include <accrue/accrue.h>
#include <sys/resource.h>

#include <iostream>

#include "cli/support/compiler.h"
#include "cli/support/embedded.h"
#include "cli/support/process.h"

namespace cli {
/// What peers are built from, under bench/, and the public headers in include/.
Files bench_files();
}  // namespace cli

namespace cli::bench {
namespace {

Strings kernel_flags() {
  return {"-std=c++20", "-O3", "-DNDEBUG", "-march=native", "-fopenmp", "-shared", "-fPIC"};
}

/// The command that makes a library for the run's GPUs. `what` names its source in errors.
Strings nvcc_for(const std::string& what, const std::vector<Device>& devices) {
  std::optional<fs::path> nvcc = find_program("nvcc");
  if (!nvcc) nvcc = find_program(ACCRUE_NVCC);  // The one that built this program.
  if (!nvcc) throw std::runtime_error("cannot compile " + what + ": nvcc is not on the path");
  // The loader need not know where the toolkit is.
  const std::string toolkit = fs::canonical(*nvcc).parent_path().parent_path();
  Strings argv{*nvcc,
               "-std=c++20",
               "-O3",
               "-shared",
               "-Xcompiler=-fPIC",
               "--cudart=shared",
               "--no-compress",
               "-Xlinker=--enable-new-dtags,-rpath=" + toolkit + "/lib64:" + toolkit + "/lib"};
  bool any = false;
  for (const Device& device : devices) {
    if (!device.is_cuda()) continue;
    any = true;
    if (device.simulated) continue;
    const auto [major, minor] = accrue::device_properties(accrue::Device(device.name)).capability;
    const std::string number = std::to_string(10 * major + minor);
    argv.push_back(join({"-gencode=arch=compute_", number, ",code=sm_", number}, ""));
  }
  if (!any) throw std::runtime_error("cannot measure " + what + ": this run has no GPU");
  return argv;
}

double children_seconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

}  // namespace

fs::path Toolchain::files() const { return unpack(bench_files(), cache()); }

Strings Toolchain::include_flags() const {
  const fs::path root = files();
  return {"-I" + root.string(), "-I" + (root / "include").string()};
}

fs::path Toolchain::kernel_library(const fs::path& file) {
  if (read_file(file).starts_with("\177ELF")) return fs::absolute(file);
  const bool is_cuda = file.extension() == ".cu";
  Strings argv = is_cuda
                     ? nvcc_for(in_quotes(file), devices_)
                     : concat({find_compiler(options_.compiler), kernel_flags(), {"-x", "c++"}});
  fs::path library = scratch_ / ("kernels-" + std::to_string(++kernel_files_) + ".so");
  // A profiler reads its symbols after this run has ended.
  if (options_.profile)
    library = cache().path("bench-profiled-" + digest(fs::absolute(file).native()) + ".so");
  append(argv, include_flags());
  append(argv, {fs::absolute(file), "-o", library});
  if (!is_cuda) append(argv, {"-x", "none"});
  append(argv, options_.compile_flags);
  run_checked(argv, "cannot compile " + in_quotes(file));
  return library;
}

fs::path Toolchain::build(const std::string& name, const Strings& compiler, const Strings& sources,
                          const Strings& flags, const fs::path& dependency) {
  const Strings argv = concat({compiler, include_flags()});
  const std::string version = run(concat({compiler, {"--version"}})).output;
  std::string key = join(argv, " ") + join(flags, " ") + version + cpu_signature();
  if (!dependency.empty()) {
    key += fs::canonical(dependency).string() + std::to_string(fs::file_size(dependency)) +
           std::to_string(fs::last_write_time(dependency).time_since_epoch().count());
  }
  const Progress say = [](const std::string& text) { std::cerr << text << '\n'; };
  const std::string entry = "bench-" + name + "-" + digest(key),
                    failure = "cannot compile for " + name;
  const auto fill = [&](const fs::path& folder) {
    // A failure is never cached, since the peer may be installed later. An absent library fails
    // here at once, and after any other failure the next attempts are silent.
    if (!sources.back().ends_with(".cu")) {
      run_checked(concat({compiler,
                          {"-shared", "-o", scratch_ / "empty.so"},
                          {"-x", "c++", "/dev/null", "-x", "none"},
                          flags}),
                  failure);
    }
    const fs::path failed = cache().path(entry + ".failed");
    if (!fs::exists(failed))
      say("Compiling for " + name + ". If that works, it is kept for later runs.");
    // As one file, so that slow headers are read once.
    std::string text;
    for (const std::string& source : sources) text += "#include \"bench/" + source + "\"\n";
    fs::create_directories(folder);
    const fs::path all = folder / ("all" + fs::path(sources.back()).extension().string());
    write_file(all, text);
    const Finished finished = run(concat({argv, {all, "-o", folder / name}, flags}));
    if (finished.ok()) return;
    write_file(failed, "");
    throw ToolError(failure, finished);
  };
  return cache().get(entry, say, fill) / name;
}

fs::path Toolchain::peer_library(const std::string& name, const std::string& source,
                                 const Strings& flags, const fs::path& dependency) {
  const Strings all = concat({kernel_flags(), flags});
  return build(name, find_compiler(options_.compiler), {source}, all, dependency);
}

fs::path Toolchain::cuda_peer_library(const std::string& name, const std::string& source) {
  return build(name, nvcc_for("for " + name, devices_), {source}, {}, {});
}

fs::path Toolchain::peer_program(const std::string& name, const Strings& sources,
                                 const Strings& flags, const fs::path& dependency) {
  const Strings shared{"worker/compare.cpp", "worker/memory_probe.cpp", "worker/mlp.cpp",
                       "worker/protocol.cpp", "worker/serve.cpp"};
  const Strings all = concat({flags, {"-std=c++20", "-O2", "-DNDEBUG", "-pthread"}});
  return build(name, find_compiler(options_.compiler), concat({shared, sources}), all, dependency);
}

double Toolchain::seconds_to_compile(const std::string& source, const Strings& flags,
                                     bool with_torch_api) {
  Strings argv = concat(
      {{"env", "CCACHE_DISABLE=1"}, find_compiler(options_.compiler), flags, include_flags()});
  if (with_torch_api) argv.push_back("-I" + (files() / "torch-api/include").string());
  append(argv, {"-std=c++20", "-O2", "-c", files() / "bench" / source, "-o", scratch_ / "timed.o"});
  const double before = children_seconds();
  run_checked(argv, "cannot compile " + source);
  return children_seconds() - before;
}

}  // namespace cli::bench
