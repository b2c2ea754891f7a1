#include "bench/results/standings.h"

#include <functional>
#include <set>

namespace cli::bench {
namespace {

/// A user's name stands for one kernel throughout. A library's stands for many.
bool is_same_kernel(const Case& a, const Case& b, const Row& row) {
  const auto agree = [&](const char* axis) {
    return !a.axes.contains(axis) || !b.axes.contains(axis) || a.axes.at(axis) == b.axes.at(axis);
  };
  return row.role == Role::User ||
         (a.suite == b.suite && agree("device") && agree("types") && agree("work"));
}

double share_of(const Case& work, const Row& row) {
  return figures_of(work, row).value_or(Figures()).share.value_or(0);
}

/// Empty unless a row is so far above the case's limit that it is no limit there.
std::string remark_on_limit(const Case& work) {
  constexpr double kFarAbove = 1.1;
  for (const Row& row : work.rows) {
    if (share_of(work, row) <= kFarAbove) continue;
    return "no limit is known here: " + in_quotes(row.by) + " outran " +
           in_quotes(best_limit(work)->by) + ", which only moves the bytes";
  }
  return "";
}

/// Counts `outcomes`, and writes each count in place of the # in its phrase.
std::string tally(const Strings& outcomes, const Strings& phrases) {
  Strings parts;
  for (std::string phrase : phrases) {
    if (const auto count = std::ranges::count(outcomes, phrase); count > 0)
      parts.push_back(phrase.replace(phrase.find('#'), 1, std::to_string(count)));
  }
  return join(parts, ", ");
}

using Pick = std::function<const Row*(const Case&)>;

const Row* accrues_row(const Case& work) { return measured_row(work, ""); }

/// Adds a line, unless the two rows never met.
void add_contest(List& standing, const Results& results, const Pick& subject,
                 const std::string& title, const Pick& rival) {
  const bool to_limit = title == "the limit";
  const std::string ahead = "ahead in #", level = "within noise in #", behind = "behind in #",
                    reached = "reached it in #", below = "short of it in #",
                    unknown = "no limit known in #", unstable = "not stable in #";
  Strings outcomes;
  Samples figures;
  for (const Case& work : results.cases) {
    const Row *ours = subject(work), *theirs = rival(work);
    if (!is_measured(ours) || theirs == nullptr || ours == theirs) continue;
    if (!is_stable(work, *ours) || !is_stable(work, *theirs)) {
      outcomes.push_back(unstable);
    } else if (!to_limit) {
      const Estimate ratio = ratio_of(ours->samples, theirs->samples);
      if (work.unit == Unit::Seconds) figures.push_back(ratio.value);
      outcomes.push_back(ratio.high < 1 ? ahead : ratio.low > 1 ? behind : level);
    } else if (remark_on_limit(work).empty()) {
      figures.push_back(share_of(work, *ours));
      outcomes.push_back(figures.back() >= 0.95 ? reached : below);
    } else {
      outcomes.push_back(unknown);
    }
  }
  if (outcomes.empty()) return;
  std::string line = "against " + title + ": ";
  if (!figures.empty()) {
    const auto format = to_limit ? format_percent : format_ratio;
    const std::string least = format(quantile(figures, 0)), most = format(quantile(figures, 1));
    line += (least == most ? least : least + " to " + most) +
            (to_limit ? " of its bandwidth; " : " its time; ");
  }
  standing.lines.push_back(
      line + tally(outcomes, {ahead, level, behind, reached, below, unknown, unstable}));
}

List standing_of(const Results& results, const std::string& title, const Pick& subject) {
  const auto timed = std::ranges::count_if(results.cases, is_measured, subject);
  List standing{title + ", measured in " + count_of(timed, "case")};
  add_contest(standing, results, subject, "accrue", accrues_row);
  if (!results.baseline.empty() && results.baseline != "accrue") {
    add_contest(standing, results, subject, in_quotes(results.baseline),
                [&](const Case& work) { return measured_row(work, results.baseline); });
  }
  add_contest(standing, results, subject, "the best peer",
              [](const Case& work) { return best_peer(work, /*at_best=*/true); });
  add_contest(standing, results, subject, "the limit", best_limit);
  for (const Case& work : results.cases) {
    const Row* row = subject(work);
    if (is_measured(row) && !row->note.empty() && !is_one_of(row->note, standing.lines))
      standing.lines.push_back(row->note);
  }
  return standing;
}

}  // namespace

const Case* where_wrong(const Results& results, const Case& work, const Row& row) {
  for (const Case& other : results.cases) {
    for (const Row& twin : other.rows) {
      if (twin.status == Status::Wrong && twin.by == row.by && twin.role == row.role &&
          is_same_kernel(work, other, row)) {
        return &other;
      }
    }
  }
  return nullptr;
}

Case without_wrong_kernels(const Results& results, Case work) {
  for (Row& row : work.rows) {
    const Case* wrong = is_measured(&row) ? where_wrong(results, work, row) : nullptr;
    if (wrong != nullptr) {
      row = {row.by, row.role, Status::Wrong, "right here, but not in " + in_quotes(wrong->name)};
    }
  }
  return work;
}

Results without_wrong_kernels(const Results& results) {
  Results right = results;
  for (Case& work : right.cases) work = without_wrong_kernels(results, work);
  return right;
}

void require_baseline(const std::string& baseline, const Strings& rows) {
  if (baseline.empty() || is_one_of(baseline, rows)) return;
  Strings names;
  for (const std::string& name : std::set(rows.begin(), rows.end()))
    names.push_back(in_quotes(name));
  throw std::runtime_error(printable("--baseline " + in_quotes(baseline) +
                                     " names no row; the rows are " + join(names, ", ")));
}

Strings legend(const Results& results) {
  const std::string base = results.baseline.empty() ? "accrue" : in_quotes(results.baseline);
  return {"Sizes count elements: 1Ki is 1,024. +/- is the median's 95% confidence interval.",
          "The limit is the fastest loop or copy that only moves the bytes.",
          "The ratio is a row's median over that of " + base + ", so below 1 the row is ahead.",
          "A figure with ~ rests on a row that is not stable, and gets no verdict."};
}

Strings column_names() { return {"median", "+/-", "samples", "GB/s", "of limit", "ratio"}; }

Strings cells_of(const Case& work, const Row& row, const std::string& baseline) {
  const std::optional<Figures> figures = figures_of(work, row, baseline);
  if (!figures) return {};
  const auto& [median, spread, stable, bandwidth, share, ratio] = *figures;
  const bool has_limit = remark_on_limit(work).empty();
  const auto mark = [&](const Row* other) -> std::string {
    return figures->stable && is_stable(work, *other) ? "" : "~";
  };
  return {mark(&row) + format_value(median.value, work.unit),
          row.samples.size() >= kFewestSamples ? format_percent(median.margin()) : "",
          std::to_string(row.samples.size()),
          bandwidth ? mark(&row) + format_fixed(*bandwidth / 1e9, *bandwidth < 1e10 ? 2 : 1) : "",
          share && has_limit ? mark(best_limit(work)) + format_percent(*share) : "",
          ratio ? mark(measured_row(work, baseline)) + format_ratio(ratio->value) : ""};
}

std::string remark_on(const Case& work, const Row& row) {
  if (row.status == Status::Wrong) return "WRONG, so not timed: " + row.note;
  if (row.status == Status::Skipped) return "skipped: " + row.note;
  Strings parts;
  if (row.status == Status::Simulated) {
    parts.emplace_back("right; simulated, so not timed");
  } else if (!is_stable(work, row)) {
    parts.emplace_back(row.samples.size() < kFewestSamples ? "too few samples" : "not stable");
  }
  if (row.error) parts.push_back("error " + format_error(*row.error));
  if (row.repeats) parts.emplace_back(*row.repeats ? "bits repeat" : "bits do NOT repeat");
  return join(parts, ", ");
}

Strings remarks_on(const Case& work) {
  Strings remarks;
  if (work.left_out > 0) {
    remarks.push_back(format_percent(work.left_out) +
                      " of the samples are left out, because most rows were slow at once");
  }
  if (std::string remark = remark_on_limit(work); !remark.empty())
    remarks.push_back(std::move(remark));
  return remarks;
}

std::string count_targets(const Results& results) {
  const Strings phrases{"# met", "# missed", "# with no verdict"};
  Strings outcomes;
  for (const Case& work : results.cases) {
    for (const Target& target : work.targets)
      outcomes.push_back(phrases[!target.judged ? 2 : target.met ? 0 : 1]);
  }
  return outcomes.empty() ? "" : "accrue's own targets: " + tally(outcomes, phrases) + ".";
}

std::vector<List> standings(const Results& results) {
  const Results right = without_wrong_kernels(results);
  std::vector<List> all;
  std::set<std::string> kernels;
  for (const Case& work : results.cases) {
    for (const Row& row : work.rows) {
      if (row.role != Role::User || !kernels.insert(row.by).second) continue;
      const std::string title = "Your kernel " + in_quotes(row.by);
      if (const Case* wrong = where_wrong(results, work, row)) {
        const std::string cause = find_row(*wrong, row.by)->note;
        all.push_back(
            {title + " is WRONG, so it is not ranked", {"in " + wrong->name + ": " + cause}, true});
      } else {
        all.push_back(standing_of(right, title, [&](auto& any) { return find_row(any, row.by); }));
      }
    }
  }
  if (!all.empty()) return all;
  const List ours = standing_of(right, "accrue", accrues_row);
  if (!ours.lines.empty()) all.push_back(ours);
  return all;
}

}  // namespace cli::bench
