#include "compat/tool/matrix.h"

#include <chrono>
#include <iostream>

#include "cli/support/compiler.h"
#include "cli/support/embedded.h"
#include "cli/support/process.h"
#include "cli/support/temporary_folder.h"
#include "compat/tool/fetch.h"
#include "compat/tool/job.h"
#include "compat/tool/layer.h"
#include "compat/tool/standins.h"

namespace cli {

Files compat_files();  // accrue_torch/, include/, layer/, suite/ and standin/.

namespace {

Files files_with_standins() {
  Files files = compat_files();
  for (const std::string& name : standin_header_names()) {
    files.emplace("standin/" + name, "#include <declarations.h>\n");
  }
  return files;
}

/// A compiler's first lines and a test's last ones say the most.
std::string abridge(const std::string& log, std::size_t kept_at_each_end) {
  if (log.size() <= 3 * kept_at_each_end) return log;
  return log.substr(0, kept_at_each_end) + "\n[" +
         std::to_string(log.size() - 2 * kept_at_each_end) + " bytes left out]\n" +
         log.substr(log.size() - kept_at_each_end);
}

constexpr double kProgramSeconds = 300;
// A command often builds a whole project before it tests it.
constexpr double kCommandSeconds = 3600;

class Matrix {
 public:
  explicit Matrix(const MatrixOptions& options)
      : options_(options),
        command_(shell_command(options)),
        compiler_(command_.empty() || options.races || !options.compiler.empty()
                      ? find_compiler(options.compiler)
                      : Strings{}),
        cache_(options.cache),
        files_(unpack(files_with_standins(), cache_)) {}

  std::vector<Row> run_all() {
    const std::vector<StandIn> forms =
        options_.quick ? standins(files_ / "standin") : std::vector<StandIn>{};
    total_ = forms.size() + options_.requests.size();
    for (const StandIn& form : forms) {
      add_row({form.name, "stand-in", form.torch}, [&](Row& row) { check_standin(form, row); });
    }
    for (const Request& request : options_.requests) {
      add_row({request.text, name_of(request.source)}, [&](Row& row) {
        command_.empty() ? check_program(request, row) : check_command(request, row);
      });
    }
    return rows_;
  }

 private:
  void say(const Row& row, const std::string& text) const {
    std::cerr << '[' << rows_.size() + 1 << '/' << total_ << "] " << row.request << " ("
              << row.source << "): " << text << '\n';
  }

  void add_row(Row row, const std::function<void(Row&)>& fill) {
    const auto start = std::chrono::steady_clock::now();
    try {
      fill(row);
    } catch (const ToolError& error) {
      row.message = error.what();
      row.log = error.log;
    } catch (const std::exception& error) {
      row.message = error.what();
    }
    row.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    row.log = abridge(row.log, command_.empty() ? 4000 : 50000);
    if (row.outcome == Outcome::kFailed && !row.log.empty()) {
      std::cerr << row.log << (row.log.ends_with('\n') ? "" : "\n");
    }
    say(row, row.result() + (row.message.empty() ? "" : ": " + row.message));
    rows_.push_back(std::move(row));
  }

  /// Returns the objects, which go to `folder`; if that is empty it only checks the syntax. `flags`
  /// come before the user's, so that those win.
  Strings compile(const char* built_in, Strings flags, const fs::path& folder = {}) const {
    flags.push_back("-I" + (files_ / "include").string());
    Strings objects;
    for (const std::string& name :
         options_.files.empty() ? Strings{files_ / built_in} : options_.files) {
      const fs::path file = fs::absolute(name);
      objects.push_back(folder / (std::to_string(objects.size()) + ".o"));
      const Strings job = folder.empty() ? Strings{"-fsyntax-only", file}
                                         : Strings{"-c", file, "-o", objects.back()};
      const std::string failure = "cannot compile " + in_quotes(file.filename());
      Finished done = run_checked(concat({compiler_, flags, options_.compile_flags, job}), failure);
      // GCC succeeds on a .cu file without reading it.
      if (contains(done.errors, file.string() + ": linker input file unused")) {
        done.problem = "the compiler does not take it for C++";
        throw ToolError(failure, done);
      }
    }
    return objects;
  }

  void link(const Strings& objects, const fs::path& library, const fs::path& program) const {
    const Strings job = concat({objects, {"-o", program, "-pthread"}});
    const Strings libraries = concat({library_folder_flags(library.parent_path()),
                                      options_.link_flags,
                                      {"-ltorch_cpu", "-lc10"}});
    run_checked(concat({compiler_, options_.compile_flags, job, libraries}),
                "cannot link against " + in_quotes(library));
  }

  void check_standin(const StandIn& form, Row& row) const {
    row.step = "compile";
    try {
      compile("standin/sample.cpp", form.flags);
      row.outcome = Outcome::kCompiled;
    } catch (const ToolError& error) {
      row.log = error.log;
      if (form.torch.arguments.value == 3 && rows_.front().outcome == Outcome::kCompiled) {
        row.outcome = Outcome::kSkipped;
        row.message = "the file passes a consumer stream, which this form cannot take";
        return;
      }
      row.message = error.what();
      const char* undeclared =
          "(No such file|file not found|not a member|no member named|not (been )?declared|"
          "undeclared|not name a type|no type named|no template named|unknown type name)";
      if (find_first(error.log, undeclared).empty()) return;
      row.message +=
          ". The mock headers declare only the part of PyTorch around InputBuffer; if the file "
          "needs more, use --compile-only --versions instead of --quick";
    }
  }

  /// Fetches and probes the release, and returns its path.
  std::string find_release(const Request& request, Row& row) const {
    const Progress progress = [&](const std::string& text) { say(row, text); };
    const bool python = !command_.empty();
    row.step = "fetch";
    std::string path = request.text;
    if (request.source == Source::kConda) {
      path = (python ? fetch_python_from_conda : fetch_from_conda)(request, cache_, progress);
    } else if (request.source == Source::kPip) {
      path = (python ? fetch_python_from_pip : fetch_from_pip)(request, options_.index_url, cache_,
                                                               progress);
    }

    row.step = "probe";
    row.torch = probe(locate(path));
    for (const std::string& warning : row.torch.warnings) progress("warning: " + warning);
    return path;
  }

  void check_program(const Request& request, Row& row) const {
    find_release(request, row);
    const Installation& torch = row.torch.installation;
    if (!torch.library && !request.compile_only) {
      throw std::runtime_error(in_quotes(torch.root) +
                               " has headers but no libtorch_cpu.so; pass --compile-only");
    }

    row.step = "compile";
    say(row, "compiling");
    const TemporaryFolder work;
    const Strings objects =
        compile("suite/suite.cpp", flags_for(row.torch), request.compile_only ? "" : work / "");
    if (request.compile_only) {
      row.outcome = Outcome::kCompiled;
      return;
    }

    row.step = "link";
    link(objects, *torch.library, work / "test");

    row.step = "run";
    say(row, options_.files.empty() ? "running the shim's own suite" : "running");
    const double limit = options_.timeout_seconds.value_or(kProgramSeconds);
    row.log = run_checked({work / "test"}, "the program failed", limit).log();
    row.outcome = Outcome::kPassed;
  }

  void check_command(const Request& request, Row& row) const {
    const std::string path = find_release(request, row);

    row.step = "setup";
    if (const auto version = parse_version(row.release()); version && options_.races) {
      check_races_work_with(*version, row.release());
    }
    Strings python{python_of(path)};
    // The packages in the user's home are no part of a fetched release.
    if (request.source != Source::kLocal) python.emplace_back("-s");
    Layer layer(python, row.torch.installation, files_, options_.races);
    if (options_.command) {
      say(row, "copying " + in_quotes(fs::current_path()));
      layer.copy_project(cache_.path(""));
    }

    row.step = "run";
    say(row, "running " + command_);
    const Finished done =
        layer.run(command_, chosen_compiler(), options_.timeout_seconds.value_or(kCommandSeconds));
    row.log = done.log();
    if (const std::string other = layer.other_torch(); !other.empty()) {
      throw std::runtime_error("the command did not keep to PyTorch " + row.release() + ": " +
                               other);
    }
    row.raced = options_.races && done.problem == "exit status 66";
    if (row.raced) throw ToolError("the race checker found a race", done);
    if (options_.races && done.problem == "exit status 2") {
      throw ToolError("the race checker could not check everything, or the command failed", done);
    }
    if (!done.ok()) throw ToolError("the command failed", done);
    if (options_.races && !layer.was_checked()) {
      throw std::runtime_error("nothing was checked for races, because no CUDA device was used");
    }
    row.outcome = Outcome::kPassed;
  }

  /// --cxx, in a form that still works from another folder.
  std::string chosen_compiler() const {
    if (options_.compiler.empty()) return "";
    Strings words = compiler_;
    if (contains(words[0], "/")) words[0] = fs::absolute(words[0]);
    return join(words, " ");
  }

  const MatrixOptions& options_;
  /// Empty for a C++ program.
  std::string command_;
  Strings compiler_;
  Cache cache_;
  fs::path files_;
  std::vector<Row> rows_;
  std::size_t total_ = 0;
};

}  // namespace

std::string Row::result() const {
  switch (outcome) {
    case Outcome::kPassed: return "run: passed";
    case Outcome::kCompiled: return "compiled only";
    case Outcome::kSkipped: return "skipped";
    case Outcome::kFailed: break;
  }
  return step + (raced ? ": raced" : ": failed");
}

std::vector<Row> run_matrix(const MatrixOptions& options) { return Matrix(options).run_all(); }

}  // namespace cli
