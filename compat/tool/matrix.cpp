#include "compat/tool/matrix.h"

#include <chrono>
#include <iostream>

#include "cli/support/compiler.h"
#include "cli/support/embedded.h"
#include "cli/support/process.h"
#include "cli/support/temporary_folder.h"
#include "compat/tool/fetch.h"
#include "compat/tool/standins.h"

namespace cli {

Files compat_files();  // include/, suite/ and standin/.

namespace {

Files files_with_standins() {
  Files files = compat_files();
  for (const std::string& name : standin_header_names()) {
    files.emplace("standin/" + name, "#include <declarations.h>\n");
  }
  return files;
}

/// A compiler's first lines and a test's last ones say the most.
std::string abridge(const std::string& log) {
  constexpr std::size_t kKeptAtEachEnd = 4000;
  if (log.size() <= 3 * kKeptAtEachEnd) return log;
  return log.substr(0, kKeptAtEachEnd) + "\n[" + std::to_string(log.size() - 2 * kKeptAtEachEnd) +
         " bytes left out]\n" + log.substr(log.size() - kKeptAtEachEnd);
}

class Matrix {
 public:
  explicit Matrix(const MatrixOptions& options)
      : options_(options),
        compiler_(find_compiler(options.compiler)),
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
      add_row({request.text, name_of(request.source)}, [&](Row& row) { check(request, row); });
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
    row.log = abridge(row.log);
    if (row.outcome == Outcome::kFailed && !row.log.empty()) {
      std::cerr << row.log << (row.log.ends_with('\n') ? "" : "\n");
    }
    say(row, row.result() + (row.message.empty() ? "" : ": " + row.message));
    rows_.push_back(std::move(row));
  }

  /// Compiles to `object`, or only checks the syntax if that is empty. `flags` come before the
  /// user's, so that those win.
  void compile(const char* built_in, Strings flags, const fs::path& object = {}) const {
    flags.push_back("-I" + (files_ / "include").string());
    const fs::path file = options_.file.empty() ? files_ / built_in : fs::absolute(options_.file);
    const Strings job =
        object.empty() ? Strings{"-fsyntax-only", file} : Strings{"-c", file, "-o", object};
    run_checked(concat({compiler_, flags, options_.compile_flags, job}),
                "cannot compile " + in_quotes(file.filename()));
  }

  void link(const fs::path& object, const fs::path& library, const fs::path& program) const {
    const Strings job{object, "-o", program, "-pthread"};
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
          ". The stand-in headers declare only the part of PyTorch around InputBuffer; if the file "
          "needs more, use --compile-only --versions instead of --quick";
    }
  }

  void check(const Request& request, Row& row) const {
    const Progress progress = [&](const std::string& text) { say(row, text); };
    row.step = "fetch";
    std::string path = request.text;
    if (request.source == Source::kConda) path = fetch_from_conda(request, cache_, progress);
    if (request.source == Source::kPip) {
      path = fetch_from_pip(request, options_.index_url, cache_, progress);
    }

    row.step = "probe";
    row.torch = probe(locate(path));
    for (const std::string& warning : row.torch.warnings) progress("warning: " + warning);
    const Installation& torch = row.torch.installation;
    if (!torch.library && !request.compile_only) {
      throw std::runtime_error(in_quotes(torch.root) +
                               " has headers but no libtorch_cpu.so; pass --compile-only");
    }

    row.step = "compile";
    progress("compiling");
    const TemporaryFolder work;
    compile("suite/suite.cpp", flags_for(row.torch), request.compile_only ? "" : work / "test.o");
    if (request.compile_only) {
      row.outcome = Outcome::kCompiled;
      return;
    }

    row.step = "link";
    link(work / "test.o", *torch.library, work / "test");

    row.step = "run";
    progress("running");
    row.log = run_checked({work / "test"}, "the program failed", options_.timeout_seconds).log();
    row.outcome = Outcome::kPassed;
  }

  const MatrixOptions& options_;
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
  return step + ": failed";
}

std::vector<Row> run_matrix(const MatrixOptions& options) {
  if (!options.file.empty() && !fs::is_regular_file(options.file)) {
    throw std::runtime_error("matrix: there is no source file " + in_quotes(options.file));
  }
  return Matrix(options).run_all();
}

}  // namespace cli
