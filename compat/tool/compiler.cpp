#include "compat/tool/compiler.h"

#include <algorithm>

#include "cli/support/compiler.h"
#include "cli/support/process.h"

namespace cli {

Compiler::Compiler(const MatrixOptions& options)
    : program_(find_compiler(options.compiler)),
      compile_flags_(options.compile_flags),
      link_flags_(options.link_flags) {}

void Compiler::compile(const fs::path& file, const Strings& flags, const fs::path& object) const {
  Strings argv = program_;
  append(argv, flags);
  append(argv, compile_flags_);
  append(argv, object.empty() ? Strings{"-fsyntax-only", file} : Strings{"-c", file, "-o", object});
  run_checked(argv, "cannot compile " + in_quotes(file.filename()));
}

void Compiler::link(const fs::path& object, const fs::path& library,
                    const fs::path& program) const {
  Strings argv = program_;
  append(argv, compile_flags_);
  append(argv, {object, "-o", program, "-pthread"});
  append(argv, library_folder_flags(library.parent_path()));
  append(argv, link_flags_);
  append(argv, {"-ltorch_cpu", "-lc10"});
  run_checked(argv, "cannot link against " + in_quotes(library));
}

Strings flags_for(const Probe& torch) {
  constexpr int kShimStandard = 17;
  const int standard = std::max(
      {kShimStandard, torch.cxx_standard.value.value_or(0), torch.cxx_minimum.value.value_or(0)});
  Strings flags{"-std=c++" + std::to_string(standard), "-isystem", torch.installation.include(),
                "-isystem", torch.installation.api_include()};
  // Naming the system's own folder again would break the standard library's #include_next.
  if (torch.installation.include() == "/usr/include")
    flags.erase(flags.begin() + 1, flags.begin() + 3);
  if (torch.cxx11_abi.value) flags.push_back("-D_GLIBCXX_USE_CXX11_ABI=" + torch.cxx11_abi.text());
  return flags;
}

}  // namespace cli
