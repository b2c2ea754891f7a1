// accrue compat probe, and accrue compat matrix
#include <algorithm>
#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "cli/support/signals.h"
#include "compat/tool/job.h"
#include "compat/tool/report.h"

namespace cli {
namespace {

struct MatrixArguments {
  MatrixOptions options;
  Strings versions;
  Strings compile_only_versions;
  bool compile_only = false;
  std::string source = "conda";
  std::string format = "table";
  std::string output;
};

void probe_command(std::string path, bool json) {
  if (path.empty()) {
    const std::optional<fs::path> python = find_python();
    if (!python) throw std::runtime_error("probe: PATH has no Python; name a PyTorch to look at");
    path = *python;
  }
  const Probe found = probe(locate(path));
  std::cout << (json ? as_json(found) : as_text(found)) << std::flush;
  for (const std::string& warning : found.warnings) std::cerr << "warning: " << warning << '\n';
}

void matrix_command(MatrixArguments& given) {
  MatrixOptions& options = given.options;
  const Source source = given.source == "pip" ? Source::kPip : Source::kConda;
  for (Strings* list : {&given.versions, &given.compile_only_versions}) {
    take_files(*list, options.files);
    for (Request& request : parse_requests(*list, source)) {
      request.compile_only = given.compile_only || list == &given.compile_only_versions;
      options.requests.push_back(request);
    }
  }
  if (options.requests.empty() && !options.quick) {
    throw std::runtime_error("matrix: name releases, as in --versions 2.9 2.13, or pass --quick");
  }
  for (const std::string& file : options.files) {
    if (is_same_file(given.output, file)) {
      throw std::runtime_error("matrix: --output would overwrite " + in_quotes(file));
    }
  }
  // Fails now rather than after the downloads, and leaves no stale report behind a failed run.
  if (!given.output.empty()) write_file(given.output, "");
  // Such as an unset shell variable that was to name a file.
  if (options.files.empty() && !options.command &&
      is_one_of("", concat({given.versions, given.compile_only_versions}))) {
    throw std::runtime_error("matrix: an empty word is neither a release nor a file");
  }
  check_job(options);

  std::vector<Row> rows = run_matrix(options);
  // Two lists cannot give the order of one table.
  if (!given.compile_only_versions.empty()) {
    std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
      return parse_version(a.release()) < parse_version(b.release());
    });
  }
  const std::string report = given.format == "json"    ? as_json(rows)
                             : given.format == "junit" ? as_junit(rows)
                                                       : as_table(rows);
  std::cout << (given.output.empty() ? report : as_table(rows));
  if (!given.output.empty()) write_file(given.output, report);
  if (std::ranges::count(rows, Outcome::kFailed, &Row::outcome) > 0) throw ChecksFailed();
}

void add_probe_command(CLI::App& compat) {
  CLI::App* command =
      compat.add_subcommand("probe", "Say which form of InputBuffer::add a PyTorch has, and more");
  const auto path = std::make_shared<std::string>();
  command->add_option("path", *path,
                      "A libtorch folder, conda environment, virtualenv or Python interpreter "
                      "(default: the current Python)");
  const CLI::Option* json = command->add_flag("--json")->description("Print JSON");
  command->callback([path, json] { probe_command(*path, json->count() > 0); });
}

void add_matrix_command(CLI::App& compat) {
  CLI::App* command =
      compat.add_subcommand("matrix", "Run a program or a command against releases of PyTorch");
  const auto given = std::make_shared<MatrixArguments>();
  MatrixOptions& options = given->options;
  command->add_option("file", options.files,
                      "A C++ program's sources, or Python files (default: the shim's own suite)");
  command->add_option_function<std::string>(
      "--command", [given](const std::string& text) { given->options.command = text; },
      "A shell command to run in each release's Python environment, in a copy of this folder");
  command->add_flag("--races", options.races,
                    "Run the command or the Python files under the race checker");
  command->add_option("--versions", given->versions,
                      "Releases, such as 2.9, 2.9.1, pip:2.9.1 or latest, and local folders");
  command->add_option("--compile-only-versions", given->compile_only_versions,
                      "More releases, against which the file is only compiled");
  command->add_flag("--compile-only", given->compile_only, "Neither link nor run");
  command->add_flag("--quick", options.quick,
                    "Compile against mock headers for every known signature, with no download");
  command->add_option("--source", given->source, "Where releases come from (default: conda)")
      ->check(CLI::IsMember({"conda", "pip"}));
  command->add_option("--index-url", options.index_url, "pip's index (default: as configured)");
  command->add_option("--cache", options.cache,
                      "Where downloads go (default: $XDG_CACHE_HOME/accrue, or ~/.cache/accrue)");
  command->add_option("--cxx", options.compiler, "The compiler (default: $CXX, or c++)");
  command->add_option("--cxxflag", options.compile_flags, "One more flag, as in --cxxflag=-O2")
      ->allow_extra_args(false);
  command->add_option("--ldflag", options.link_flags, "One more flag, for linking only")
      ->allow_extra_args(false);
  command
      ->add_option(
          "--timeout", options.timeout_seconds,
          "Seconds that each run may take; 0 is no limit (default: 300 for C++, else 3600)")
      ->check(CLI::Range(0.0, 1e6).description(""));
  command->add_option("--format", given->format, "The report's format (default: table)")
      ->check(CLI::IsMember({"table", "json", "junit"}));
  command->add_option("--output", given->output, "Write the report here, and print the table");
  command->callback([given] { matrix_command(*given); });
}

}  // namespace

void add_compat_command(CLI::App& program) {
  CLI::App* compat = program.add_subcommand("compat", "Check code against releases of PyTorch");
  compat->require_subcommand(1);
  add_probe_command(*compat);
  add_matrix_command(*compat);
}

}  // namespace cli
