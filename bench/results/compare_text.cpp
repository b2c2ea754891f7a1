#include "bench/results/compare_text.h"

#include <algorithm>
#include <ostream>

#include "bench/results/phrases.h"
#include "cli/support/text.h"

namespace cli::bench {
namespace {

void print_list(std::ostream& out, const std::string& title, const Strings& lines) {
  if (lines.empty()) return;
  out << printable(title) << ":\n";
  for (const std::string& line : lines) out << "  " << printable(line) << '\n';
  out << '\n';
}

Strings differences(const Facts& before, const Facts& after) {
  const auto value = [](const Facts& facts, const std::string& key) {
    return facts.contains(key) ? in_quotes(facts.at(key)) : "none";
  };
  Facts both = before;
  both.insert(after.begin(), after.end());
  Strings lines;
  for (const auto& fact : both) {
    const Strings values{value(before, fact.first), value(after, fact.first)};
    if (values[0] != values[1]) lines.push_back(fact.first + ": " + join(values, " -> "));
  }
  return lines;
}

void print_own_cases(std::ostream& out, const NamedResults& run, const Results& other) {
  if (!run.results.complete) {
    out << printable(in_quotes(run.name)) << " is incomplete: it was stopped after "
        << count_of(run.results.cases.size(), "case") << ".\n\n";
  }
  Strings names;
  for (const Case& work : run.results.cases) {
    if (find_case(other, work.name) == nullptr) names.push_back(work.name);
  }
  print_list(out, "Only in " + in_quotes(run.name), names);
}

Strings lines_of(const std::vector<Finding>& findings, Verdict verdict) {
  Strings lines;
  for (const Finding& finding : findings) {
    if (finding.verdict != verdict) continue;
    lines.push_back(finding.work + " [" + finding.by + "]: " + finding.text);
  }
  return lines;
}

}  // namespace

void print_differences(std::ostream& out, const NamedResults& before, const NamedResults& after) {
  const Results& a = before.results;
  const Results& b = after.results;
  print_list(out, "The hardware differs", differences(a.hardware, b.hardware));
  print_list(out, "The build differs", differences(a.build, b.build));
  print_list(out, "The peers differ", differences(a.peers, b.peers));
  print_own_cases(out, before, b);
  print_own_cases(out, after, a);
}

void print_comparison(std::ostream& out, Comparison comparison, double threshold, bool all) {
  constexpr std::size_t kUnsureShown = 10;
  std::vector<Finding>& findings = comparison.findings;
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.change > b.change; });
  const Strings regressions = lines_of(findings, Verdict::Regression);
  const Strings improvements = lines_of(findings, Verdict::Improvement);
  const Strings unchanged = lines_of(findings, Verdict::Unchanged);
  Strings unsure = lines_of(findings, Verdict::Unsure);
  const std::size_t unsure_count = unsure.size();
  if (!all && unsure_count > kUnsureShown) {
    unsure.resize(kUnsureShown);
    unsure.push_back("and " + std::to_string(unsure_count - kUnsureShown) + " more, with --all");
  }

  // The worst comes last, where a terminal leaves it in view.
  print_list(out, "Not compared", lines_of(findings, Verdict::NotCompared));
  if (all) print_list(out, "Unchanged", unchanged);
  print_list(out, "Improvements", improvements);
  print_list(out, "Unsure (worse, but noise could explain it)", unsure);
  print_list(out, "Regressions", regressions);

  if (const std::optional<Drift>& drift = comparison.drift) {
    out << "The times of the peers and limits moved by " << format_change(drift->factor) << ".\n";
    if (drift->noise > threshold) {
      out << "They scatter so much that a time must change by " << format_percent(drift->noise)
          << " to count.\n";
    }
  }
  out << count_of(regressions.size(), "regression") << ", " << unsure_count << " unsure, "
      << count_of(improvements.size(), "improvement") << " and " << unchanged.size()
      << " unchanged, at a threshold of " << 100 * threshold << "%.\n";
}

}  // namespace cli::bench
