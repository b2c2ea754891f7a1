#include "compat/tool/job.h"

#include "cli/support/process.h"

namespace cli {
namespace {

[[noreturn]] void refuse_job(const std::string& cause) {
  throw std::runtime_error("matrix: " + cause);
}

bool is_python_file(const std::string& file) { return file.ends_with(".py"); }

bool is_cxx_file(const std::string& file) {
  return !find_first(file, R"((\.(c|C|cc|cp|cpp|CPP|cxx|c\+\+|cu|h|H|hh|hpp|hxx|h\+\+|ii))$)")
              .empty();
}

std::string shell_word(const std::string& text) {
  std::string word;
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return in_quotes(word);
}

/// Python would pass a file of tests without running any of them.
bool holds_tests(const fs::path& file) {
  const std::string name = file.stem(), code = read_file(file);
  if (name.starts_with("test_") || name.ends_with("_test")) return true;
  const char* test = R"(^((async +)?def +test|class +Test|class .*TestCase))";
  return !find_first(code, test).empty() && !contains(code, "__main__");
}

void check_files(const MatrixOptions& options) {
  const bool names_language = std::ranges::any_of(
      options.compile_flags, [](const std::string& flag) { return flag.starts_with("-x"); });
  for (const std::string& file : options.files) {
    if (options.command) {
      refuse_job("--command takes no file, but got " + in_quotes(file) +
                 ". Put the whole command in quotes");
    }
    if (!fs::is_regular_file(file)) refuse_job("there is no source file " + in_quotes(file));
    if (!is_python_file(file) && !is_cxx_file(file) && !names_language) {
      refuse_job(in_quotes(file) + " is named like neither a C++ nor a Python file. Run it with " +
                 "--command, or compile it with --cxxflag=-xc++");
    }
    if (is_python_file(file) != is_python_file(options.files[0])) {
      refuse_job("takes C++ files or Python files, but got " + in_quotes(options.files[0]) +
                 " and " + in_quotes(file));
    }
  }
}

/// A path with no PyTorch only fails its own row. But it may be what the user meant to run, and
/// then the other rows would pass without it.
void check_paths(const MatrixOptions& options) {
  const bool runs_suite = options.files.empty() && !options.command;
  for (const Request& request : options.requests) {
    if (request.source != Source::kLocal) continue;
    const bool is_plain_file =
        fs::is_regular_file(request.text) && !find_program(fs::absolute(request.text));
    try {
      if (runs_suite || is_plain_file) locate(request.text);
    } catch (const std::runtime_error& error) {
      refuse_job(in_quotes(request.text) + " was taken for a release; " + error.what() +
                 ". To run anything but C++ and Python files, use --command");
    }
  }
}

void check_python_options(const MatrixOptions& options) {
  const bool compile_only = std::ranges::any_of(options.requests, &Request::compile_only);
  for (const auto& [given, flag] :
       {std::pair{options.quick, "--quick"},
        std::pair{compile_only, "--compile-only or --compile-only-versions"},
        std::pair{!options.compile_flags.empty(), "--cxxflag"},
        std::pair{!options.link_flags.empty(), "--ldflag"}}) {
    if (!given) continue;
    refuse_job(std::string(flag) + " is for C++ files, and cannot go with " +
               (options.command ? "--command" : in_quotes(options.files[0])));
  }
  for (const Request& request : options.requests) {
    if (options.races && request.version) check_races_work_with(*request.version, request.text);
  }
}

}  // namespace

void take_files(Strings& versions, Strings& files) {
  std::erase_if(versions, [&](const std::string& word) {
    if (!(is_cxx_file(word) || is_python_file(word)) || fs::is_directory(word)) return false;
    files.push_back(word);
    return true;
  });
}

void check_job(const MatrixOptions& options) {
  if (options.command && split(*options.command, "\n").empty()) refuse_job("--command is empty");
  check_files(options);
  if (!shell_command(options).empty()) {
    check_python_options(options);
  } else if (options.races) {
    refuse_job(
        "--races checks Python processes, so it needs --command or a Python file. In C++, use "
        "<accrue/compat/fake_accelerator.h>");
  }
  check_paths(options);
}

std::string shell_command(const MatrixOptions& options) {
  Strings commands;
  for (const std::string& file : options.files) {
    if (!is_python_file(file)) continue;
    commands.push_back((holds_tests(file) ? "python -m pytest -p no:cacheprovider " : "python ") +
                       shell_word(fs::absolute(file)));
  }
  return options.command.value_or(join(commands, " && "));
}

void check_races_work_with(Version version, const std::string& name) {
  if (version < Version{2, 8, 0}) {
    refuse_job("--races needs PyTorch 2.8 or later, but got " + name);
  }
}

}  // namespace cli
