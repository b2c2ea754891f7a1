// accrue bench compare, and accrue bench report
#include <charconv>
#include <cmath>
#include <iostream>

#include "bench/results/compare_text.h"
#include "bench/results/files.h"
#include "bench/results/report.h"
#include "bench/results/standings.h"
#include "cli/commands.h"
#include "cli/support/signals.h"

namespace cli::bench {
namespace {

struct FileOptions {
  std::string first;
  std::string second;
  std::string threshold = "5%";
  bool all = false;
  std::optional<std::string> baseline;
  std::string output;
};

double parse_threshold(const std::string& text) {
  const char* last = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
  double percent = 0;
  const auto [end, error] = std::from_chars(text.data(), last, percent);
  if (error != std::errc() || end != last || !std::isfinite(percent) || percent < 0) {
    throw std::runtime_error("--threshold takes a percentage from 0, such as 5 or 2.5%, not " +
                             in_quotes(text));
  }
  return percent / 100;
}

void run_compare(const FileOptions& options) {
  const double threshold = parse_threshold(options.threshold);
  const NamedResults before{options.first, read_json(options.first)};
  const NamedResults after{options.second, read_json(options.second)};
  const Comparison comparison = compare(before, after, threshold);
  print_comparison(std::cout, before, after, comparison, options.all);
  if (comparison.verdict() == Verdict::Regression) throw ChecksFailed();
  if (comparison.verdict() == Verdict::Inconclusive) throw Inconclusive();
}

void run_report(const FileOptions& options) {
  const double threshold = parse_threshold(options.threshold);
  NamedResults run{options.first, read_json(options.first)};
  std::optional<NamedResults> before;
  if (!options.second.empty())
    before = std::exchange(run, {options.second, read_json(options.second)});
  if (options.baseline) {
    Strings rows;
    for (const Case& work : run.results.cases) {
      for (const Row& row : work.rows) rows.push_back(row.by);
    }
    require_baseline(*options.baseline, rows);
    run.results.baseline = *options.baseline;
  }
  fs::path page = options.output;
  if (page.empty())
    page = is_stream(run.name) ? "report.html" : fs::path(run.name).replace_extension("html");
  if (is_same_file(page, options.first) || is_same_file(page, options.second)) {
    throw std::runtime_error("cannot write " + in_quotes(page) +
                             ": it holds the results; name another file with -o");
  }
  replace_file(page, report_html(run, before, threshold));
  if (!is_stream(page)) std::cout << "Wrote " << page.native() << '\n';
}

CLI::Option* add_threshold(CLI::App& command, FileOptions& options) {
  return command.add_option("--threshold", options.threshold, "The least change that counts")
      ->type_name("PERCENT")
      ->capture_default_str();
}

}  // namespace

void add_compare_command(CLI::App& bench) {
  const auto options = std::make_shared<FileOptions>();
  CLI::App& command = *bench.add_subcommand(
      "compare", "Compare two runs. Exits with 1 on a regression, and 3 if it cannot tell.");
  command.add_option("before", options->first, "The JSON file of the first run")->required();
  command.add_option("after", options->second, "The JSON file of the second run")->required();
  add_threshold(command, *options);
  command.add_flag("--all", options->all, "List every row");
  command.callback([options] { run_compare(*options); });
}

void add_report_command(CLI::App& bench) {
  const auto options = std::make_shared<FileOptions>();
  CLI::App& command =
      *bench.add_subcommand("report", "Write a run as one self-contained HTML page, with plots.");
  command.add_option("file", options->first, "The JSON file of a run")->required();
  CLI::Option* after = command.add_option(
      "after", options->second, "A later run. The page is then of this one, and of what changed.");
  add_threshold(command, *options)->needs(after);
  command
      .add_option("--baseline", options->baseline,
                  "The row that ratios are to (default: the run's)")
      ->type_name("NAME");
  command.add_option("-o,--output", options->output,
                     "The page; by default, the last file with .html");
  command.callback([options] { run_report(*options); });
}

}  // namespace cli::bench
