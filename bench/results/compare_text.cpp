#include "bench/results/compare_text.h"

#include <array>
#include <ostream>
#include <set>

namespace cli::bench {
namespace {

Strings changed_facts(const Facts& before, const Facts& after) {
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

Strings cases_only_in(const Results& results, const Results& other) {
  Strings names;
  for (const Case& work : results.cases) {
    if (find_case(other, work.name) == nullptr) names.push_back(work.name);
  }
  return names;
}

/// Counts the findings of one of the user's kernels, or all if `by` is empty.
std::string count_findings(const Comparison& comparison, const std::string& by) {
  Strings parts;
  for (auto verdict = static_cast<int>(Verdict::Regression); verdict > 0; --verdict) {
    const auto count = std::ranges::count_if(comparison.findings, [&](const Finding& finding) {
      return finding.verdict == Verdict(verdict) && (by.empty() || finding.by == by);
    });
    if (count > 0) parts.push_back(std::to_string(count) + " " + name_of(Verdict(verdict)));
  }
  return parts.empty() ? "none compared" : join(parts, ", ");
}

}  // namespace

std::string name_of(Verdict verdict) {
  constexpr std::array kNames{"not compared", "unchanged",    "no slower",
                              "improved",     "inconclusive", "regressed"};
  return kNames.at(static_cast<int>(verdict));
}

std::vector<List> differences(const NamedResults& before, const NamedResults& after) {
  const Results &a = before.results, &b = after.results;
  return {{"The hardware differs", changed_facts(a.hardware, b.hardware)},
          {"The build differs", changed_facts(a.build, b.build)},
          {"The peers differ", changed_facts(a.peers, b.peers)},
          {"Only in " + in_quotes(before.name), cases_only_in(a, b)},
          {"Only in " + in_quotes(after.name), cases_only_in(b, a)}};
}

List conclusion(const Comparison& comparison) {
  const Verdict verdict = comparison.verdict();
  List list{verdict == Verdict::Regression     ? "Regression"
            : verdict == Verdict::Inconclusive ? "Inconclusive"
                                               : "No regression",
            comparison.doubts, verdict != Verdict::Unchanged};
  list.title += ", at a threshold of " + format_percent(comparison.threshold);
  std::set<std::string> kernels;
  for (const Finding& finding : comparison.findings) {
    if (finding.role == Role::User) kernels.insert(finding.by);
  }
  for (const std::string& by : kernels)
    list.lines.push_back("Your kernel " + in_quotes(by) + ": " + count_findings(comparison, by) +
                         ".");
  list.lines.push_back("All rows: " + count_findings(comparison, "") + ".");
  list.lines.push_back(comparison.noise
                           ? "The machine's noise: of the rows whose code is the same in both "
                             "runs, most moved by no more than about " +
                                 format_percent(*comparison.noise) + "."
                           : "The runs share no peer or limit, so a change in the machine's own "
                             "speed would look like one in the code.");
  if (std::ranges::any_of(comparison.findings, [](const Finding& finding) {
        return finding.verdict == Verdict::Inconclusive && finding.change;
      })) {
    list.lines.emplace_back(
        "To settle a noisy row, measure again on a quieter machine or with a longer --max-time.");
  }
  return list;
}

void print_comparison(std::ostream& out, const NamedResults& before, const NamedResults& after,
                      const Comparison& comparison, bool all) {
  constexpr std::size_t kInconclusiveShown = 10;
  std::vector<List> lists = differences(before, after);
  // The worst comes last, where a terminal leaves it in view.
  for (const Verdict verdict : {Verdict::NotCompared, Verdict::Unchanged, Verdict::NoSlower,
                                Verdict::Improvement, Verdict::Inconclusive, Verdict::Regression}) {
    if (!all && (verdict == Verdict::Unchanged || verdict == Verdict::NoSlower)) continue;
    Strings& lines = lists.emplace_back(List{"Rows: " + name_of(verdict)}).lines;
    for (const Finding& finding : comparison.findings) {
      if (finding.verdict == verdict)
        lines.push_back(finding.work + " [" + finding.by + "]: " + finding.text);
    }
    if (all || verdict != Verdict::Inconclusive || lines.size() <= kInconclusiveShown) continue;
    lines[kInconclusiveShown] =
        "and " + std::to_string(lines.size() - kInconclusiveShown) + " more, with --all";
    lines.resize(kInconclusiveShown + 1);
  }
  lists.push_back(conclusion(comparison));
  for (const List& list : lists) out << text_of(list);
}

}  // namespace cli::bench
