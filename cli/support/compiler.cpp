#include "cli/support/compiler.h"

#include "cli/support/process.h"

namespace cli {

Strings find_compiler(std::string name) {
  if (name.empty()) name = environment("CXX");
  if (name.empty()) name = "c++";
  if (find_program(name)) return {name};
  // Such as CXX="ccache g++".
  if (Strings words = split(name, " "); !words.empty() && find_program(words[0])) return words;
  throw std::runtime_error("cannot find the compiler " + in_quotes(name) +
                           ". Install one (g++ on Debian and Ubuntu), or name it with --cxx");
}

Strings library_folder_flags(const fs::path& folder) {
  if (contains(folder.native(), ":")) {
    throw std::runtime_error("cannot link against " + in_quotes(folder) +
                             ": the dynamic loader splits paths at colons");
  }
  // -Wl, would split the path at commas. The old kind of rpath wins over LD_LIBRARY_PATH, which may
  // lead to another copy.
  return {"-L" + folder.string(),   "-Xlinker", "-rpath", "-Xlinker", folder,
          "-Wl,--disable-new-dtags"};
}

}  // namespace cli
