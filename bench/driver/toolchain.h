// Compiles peers and users' kernels, for this machine's own processor.
#pragma once

#include "bench/driver/machine.h"
#include "bench/driver/options.h"
#include "cli/support/cache.h"
#include "cli/support/temporary_folder.h"

namespace cli::bench {

class Toolchain {
 public:
  Toolchain(const Options& options, const std::vector<Device>& devices)
      : options_(options), devices_(devices) {}

  /// A shared library from the user's .cpp or .cu file, or the file itself if it is one.
  fs::path kernel_library(const fs::path& file);

  // These are kept in the cache for as long as `dependency`, a file or nothing, stays the same.
  // Sources are paths in bench/.

  fs::path peer_library(const std::string& name, const std::string& source, const Strings& flags,
                        const fs::path& dependency);
  fs::path cuda_peer_library(const std::string& name, const std::string& source);
  fs::path peer_program(const std::string& name, const Strings& sources, const Strings& flags,
                        const fs::path& dependency);

  /// The processor time that compiling `source` at -O2 takes.
  double seconds_to_compile(const std::string& source, const Strings& flags, bool with_torch_api);

  /// The folder that has the peers' sources, under bench/.
  fs::path files() const;
  /// Made when it is asked for, since a run with no peer needs none.
  Cache cache() const { return Cache(options_.cache_folder); }
  const TemporaryFolder& scratch() const { return scratch_; }

 private:
  Strings include_flags() const;
  fs::path build(const std::string& name, const Strings& compiler, const Strings& sources,
                 const Strings& flags, const fs::path& dependency);

  const Options& options_;
  const std::vector<Device>& devices_;
  TemporaryFolder scratch_;
  int kernel_files_ = 0;
};

}  // namespace cli::bench
