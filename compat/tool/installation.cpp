#include "compat/tool/installation.h"

#include "cli/support/process.h"

namespace cli {
namespace {

constexpr const char* kHeader = "include/torch/csrc/autograd/input_buffer.h";
constexpr const char* kLibrary = "libtorch_cpu.so";

// Importing torch takes seconds, and fails without its dependencies. The working folder is left
// out of the search because a source checkout's torch/ would hide the installed one.
constexpr const char* kFindPackage = R"(import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.find_spec("torch")
print("\ntorch:" + ((spec and spec.origin) or ""))
)";

std::optional<fs::path> find_library(const fs::path& root) {
  std::vector<fs::path> folders{root / "lib", root / "lib64"};
  for (const fs::path& folder : entries(root / "lib")) {
    if (folder.native().ends_with("-linux-gnu")) folders.push_back(folder);
  }
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / kLibrary)) return folder / kLibrary;
  }
  return std::nullopt;
}

std::optional<Installation> installation_at(const fs::path& folder) {
  fs::path root = folder;
  // conda's Python package only links to the files at the top of its environment.
  if (const fs::path link = root / "lib" / kLibrary; fs::is_symlink(link) && fs::exists(link)) {
    const fs::path prefix = fs::canonical(link).parent_path().parent_path();
    if (fs::exists(prefix / kHeader)) root = prefix;
  }
  if (!fs::exists(root / kHeader)) return std::nullopt;
  root = fs::canonical(root);
  return Installation{root, find_library(root)};
}

[[noreturn]] void refuse(const fs::path& path, const std::string& cause) {
  throw std::runtime_error("cannot find PyTorch in " + in_quotes(path) + ": " + cause);
}

Installation ask_python(const fs::path& python, const std::string& path) {
  constexpr double kTimeoutSeconds = 60;
  const Finished answer = run({python, "-B", "-c", kFindPackage}, kTimeoutSeconds);
  if (!answer.ok() || !contains(answer.output, "\ntorch:")) {
    const Strings lines = split(answer.errors, "\n");
    refuse(path, "it does not answer as a Python 3 interpreter" +
                     (lines.empty() ? "" : " (" + lines.back() + ")"));
  }
  const fs::path package = fs::path(find_first(answer.output, "^torch:(.*)$")).parent_path();
  if (package.empty()) refuse(path, "this Python has no package named torch");
  if (const auto found = installation_at(package)) return *found;
  refuse(path, "its package " + in_quotes(package) + " has no " + kHeader);
}

}  // namespace

Installation locate(const std::string& path) {
  if (!fs::is_directory(path)) {
    const std::string program = fs::exists(path) ? fs::absolute(path).string() : path;
    if (const auto python = find_program(program)) return ask_python(*python, path);
    refuse(path, fs::exists(path) ? "it is neither a folder nor a Python interpreter"
                                  : "there is no such file or folder");
  }
  const fs::path folder = path;
  std::vector<fs::path> roots{folder, folder / "torch", folder / "libtorch"};
  for (const fs::path& python : entries(folder / "lib", "python")) {
    roots.push_back(python / "site-packages/torch");
  }
  for (const fs::path& root : roots) {
    if (const auto found = installation_at(root)) return *found;
  }
  // An environment can also reach PyTorch through the system's packages or an editable install.
  if (const auto python = find_program(folder / "bin/python")) return ask_python(*python, path);
  refuse(path, std::string("it has neither ") + kHeader + " nor a Python package named torch");
}

fs::path python_of(const std::string& path) {
  const fs::path whole = fs::absolute(path);
  for (const fs::path& program : {whole, whole / "bin/python", whole / "bin/python3"}) {
    if (find_program(program)) return program;
  }
  throw std::runtime_error(in_quotes(path) +
                           " has no bin/python. A command or a Python file needs a conda "
                           "environment, a virtualenv or an interpreter");
}

std::optional<fs::path> find_python() {
  const std::optional<fs::path> python = find_program("python3");
  return python ? python : find_program("python");
}

}  // namespace cli
