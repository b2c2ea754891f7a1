// accrue bench compare, and accrue bench report
#include <charconv>
#include <cmath>
#include <iostream>

#include "bench/results/compare_text.h"
#include "bench/results/files.h"
#include "bench/results/phrases.h"
#include "bench/results/replace_file.h"
#include "cli/commands.h"
#include "cli/support/signals.h"

namespace cli::bench {
namespace {

struct CompareOptions {
  std::string before;
  std::string after;
  std::string threshold = "5%";
  bool all = false;
};

struct ReportOptions {
  std::string file;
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

void run_compare(const CompareOptions& options) {
  const double threshold = parse_threshold(options.threshold);
  const NamedResults before{options.before, read_json(options.before)};
  const NamedResults after{options.after, read_json(options.after)};
  const Comparison comparison = compare(before.results, after.results, threshold);
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(comparison.findings, verdict, &Finding::verdict);
  };

  print_differences(std::cout, before, after);
  if (count(Verdict::NotCompared) == std::ssize(comparison.findings)) {
    const auto describe = [](const NamedResults& run) {
      return in_quotes(run.name) + " (" + count_of(run.results.cases.size(), "case") + ")";
    };
    throw std::runtime_error("cannot compare " + describe(before) + " with " + describe(after) +
                             ": no row by accrue or a user has a result in both");
  }
  print_comparison(std::cout, comparison, threshold, options.all);
  if (count(Verdict::Regression) > 0) throw ChecksFailed();
}

void run_report(const ReportOptions& options) {
  const Results results = read_json(options.file);
  fs::path page = options.output;
  if (page.empty()) {
    page =
        is_stream(options.file) ? "report.html" : fs::path(options.file).replace_extension("html");
  }
  if (is_same_file(page, options.file)) {
    throw std::runtime_error("cannot write " + in_quotes(page) +
                             ": it holds the results; name another file with -o");
  }
  replace_file(page, report_html(results));
  if (!is_stream(page)) std::cout << "Wrote " << page.native() << '\n';
}

}  // namespace

void add_compare_command(CLI::App& bench) {
  const auto options = std::make_shared<CompareOptions>();
  CLI::App& command = *bench.add_subcommand(
      "compare", "Compare two runs, allowing for noise. Exits with 1 on a regression.");
  command.add_option("before", options->before, "The JSON file of the first run")->required();
  command.add_option("after", options->after, "The JSON file of the second run")->required();
  command.add_option("--threshold", options->threshold, "The least change that counts")
      ->type_name("PERCENT")
      ->capture_default_str();
  command.add_flag("--all", options->all, "List every row");
  command.callback([options] { run_compare(*options); });
}

void add_report_command(CLI::App& bench) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App& command =
      *bench.add_subcommand("report", "Write a run as one self-contained HTML page, with plots.");
  command.add_option("file", options->file, "The JSON file of a run")->required();
  command.add_option("-o,--output", options->output, "The page; by default, the file with .html");
  command.callback([options] { run_report(*options); });
}

}  // namespace cli::bench
