#include "bench/results/compare.h"

#include <cmath>
#include <functional>

#include "bench/results/format.h"
#include "bench/results/standings.h"

namespace cli::bench {
namespace {

/// How much an error may grow where the bits do not repeat, so that the error is itself random.
constexpr double kRandomErrorMargin = 1;

/// Each row has a speed of its own in each run, which its samples cannot show. The controls do, and
/// this many of their median deviations count as an error.
constexpr double kStrayError = 2;

/// Everything but its samples that makes `row` worse than `old`, which may be null.
Strings faults_of(const Row* old, const Row& row, double threshold) {
  if (row.status == Status::Wrong) {
    if (old != nullptr && old->status == Status::Wrong) return {};
    return {row.note.empty() ? "now wrong" : "now wrong: " + row.note};
  }
  if (old == nullptr) return {};
  Strings faults;
  if (old->repeats == true && row.repeats == false)
    faults.emplace_back("its bits no longer repeat");
  const bool random = old->repeats == false || row.repeats == false;
  const double margin = std::max(threshold, random ? kRandomErrorMargin : 0);
  if (old->error && row.error && *row.error > *old->error * (1 + margin)) {
    faults.push_back("its error grew from " + format_error(*old->error) + " to " +
                     format_error(*row.error));
  }
  return faults;
}

bool is_judged(const Row& row) { return row.role != Role::Peer && row.role != Role::Limit; }

/// One row in both runs.
struct Pair {
  const Row* before;
  const Row* after;

  Estimate change() const { return median_of(after->samples) / median_of(before->samples); }
  bool stable() const { return is_stable(before->samples) && is_stable(after->samples); }
};

/// The row's change, beside controls that were sampled in turns with it. Each control gives an
/// estimate. This is their median, widened by their disagreement and by their drift.
Estimate change_beside(const Pair& row, const std::vector<Pair>& controls) {
  Samples values, lows, highs, strays;
  for (const Pair& control : controls) {
    const Estimate change = ratio_of(row.after->samples, control.after->samples) /
                            ratio_of(row.before->samples, control.before->samples);
    values.push_back(change.value);
    lows.push_back(change.low);
    highs.push_back(change.high);
  }
  const Estimate change{quantile(values, 0.5), quantile(lows, 0.5), quantile(highs, 0.5)};
  for (const double value : values) strays.push_back(std::abs(std::log(value / change.value)));
  // A row may feel a change in the machine twice as much as the controls do, or not at all.
  const double drift = std::log(row.change().value / change.value);
  return change.widened(kStrayError * quantile(strays, 0.5)).widened(drift);
}

class Judge {
 public:
  Judge(const Results& before, const Results& after, double threshold)
      : before_(before), after_(after), threshold_(threshold) {
    Samples moves;
    for (const Case& work : after.cases) {
      for (const Pair& control : controls_of(work)) {
        const double move = std::abs(std::log(control.change().value));
        if (std::isfinite(move)) moves.push_back(move);
      }
    }
    if (!moves.empty()) noise_ = std::expm1(quantile(moves, 0.9));
  }

  std::optional<double> noise() const { return noise_; }

  /// In a case that is new, only a wrong row is worth a finding.
  void add_findings(const Case& work, std::vector<Finding>& findings) const {
    const Case* old_work = find_case(before_, work.name);
    for (const Row& row : work.rows) {
      if (!is_judged(row)) continue;
      const Row* old = old_work != nullptr ? find_row(*old_work, row.by) : nullptr;
      Finding finding{work.name, row.by, row.role};
      if (const Strings faults = faults_of(old, row, threshold_); !faults.empty()) {
        finding.verdict = Verdict::Regression;
        finding.text = join(faults, "; ");
      } else if (old != nullptr) {
        if (is_control(work, row) && is_measured(old) && is_measured(&row)) continue;
        judge(old_work->unit, work, {old, &row}, finding);
      } else if (old_work != nullptr) {
        finding.text = "only in the second run";
      } else {
        continue;
      }
      findings.push_back(finding);
    }
    if (old_work == nullptr) return;
    for (const Row& old : old_work->rows) {
      if (!is_judged(old) || find_row(work, old.by) != nullptr) continue;
      const Verdict verdict = is_measured(&old) ? Verdict::Inconclusive : Verdict::NotCompared;
      findings.push_back({work.name, old.by, old.role, verdict, "only in the first run"});
    }
  }

 private:
  /// Beside a user's kernel, accrue's rows are controls too, if both runs had the same accrue.
  bool is_control(const Case& work, const Row& row) const {
    if (!is_judged(row)) return true;
    const Case* old_work = find_case(before_, work.name);
    const auto is_users = [&](const Row& each) {
      return each.role == Role::User && is_measured(&each) && old_work != nullptr &&
             is_measured(find_row(*old_work, each.by));
    };
    return row.role != Role::User && std::ranges::any_of(work.rows, is_users) &&
           !before_.commit.empty() && !before_.commit.ends_with("-dirty") &&
           before_.commit == after_.commit && before_.build == after_.build;
  }

  /// The timed rows whose code is the same in both runs, so that a change in them is the machine's.
  std::vector<Pair> controls_of(const Case& work) const {
    const Case* old_work = find_case(before_, work.name);
    if (old_work == nullptr || old_work->unit != Unit::Seconds || work.unit != Unit::Seconds)
      return {};
    std::vector<Pair> controls;
    for (const Row& row : work.rows) {
      const auto is_new_version = [&](const auto& peer) {
        return row.by.starts_with(peer.first) && before_.peers.contains(peer.first) &&
               before_.peers.at(peer.first) != peer.second;
      };
      const Row* old = find_row(*old_work, row.by);
      if (is_control(work, row) && is_measured(old) && is_measured(&row) &&
          std::ranges::none_of(after_.peers, is_new_version)) {
        controls.push_back({old, &row});
      }
    }
    return controls;
  }

  void judge(Unit old_unit, const Case& work, const Pair& pair, Finding& finding) const {
    const Row &old = *pair.before, &row = *pair.after;
    finding.verdict = Verdict::Inconclusive;
    if (old_unit != work.unit) {
      finding.text = "was in " + name_of(old_unit) + ", now in " + name_of(work.unit);
    } else if (old.status != row.status) {
      finding.text = "was " + name_of(old.status) + ", now " + name_of(row.status);
      if (!row.note.empty()) finding.text += ": " + row.note;
      if (!is_measured(&old)) finding.verdict = Verdict::NotCompared;
    } else if (row.status != Status::Measured) {
      finding.text = name_of(row.status) + " in both runs";
      if (row.status == Status::Simulated) finding.verdict = Verdict::Unchanged;
      if (row.status == Status::Skipped) finding.verdict = Verdict::NotCompared;
    } else if (const Case* wrong = where_wrong(after_, work, row)) {
      finding.text = "wrong in " + in_quotes(wrong->name);
    } else {
      weigh_samples(work, pair, finding);
    }
  }

  void weigh_samples(const Case& work, const Pair& row, Finding& finding) const {
    const bool timed = work.unit == Unit::Seconds;
    const Estimate raw = timed ? row.change() : Estimate{row.change().value};
    const Estimate alone = timed ? raw.widened(std::log1p(noise_.value_or(0))) : raw;
    std::vector<Pair> controls = controls_of(work);
    // A copy moves other bytes than a sum, and feels a busy machine differently.
    const auto is_alike = [&](const Pair& control) {
      return control.stable() && control.after->bytes == row.after->bytes;
    };
    if (std::ranges::count_if(controls, is_alike) >= 2)
      std::erase_if(controls, std::not_fn(is_alike));
    const auto stable_controls = std::ranges::count_if(controls, &Pair::stable);
    if (stable_controls > 0) std::erase_if(controls, std::not_fn(&Pair::stable));
    const Estimate change = controls.empty() ? alone : change_beside(row, controls);

    finding.change = timed && !row.stable() ? raw : change;
    finding.text = format_value(quantile(row.before->samples, 0.5), work.unit) + " -> " +
                   format_value(quantile(row.after->samples, 0.5), work.unit);
    if (std::isfinite(raw.value)) finding.text += ", " + format_change(raw.value);
    if (timed && !row.stable()) {
      const bool few =
          std::min(row.before->samples.size(), row.after->samples.size()) < kFewestSamples;
      finding.text += few ? "; too few samples" : "; not stable";
      return;
    }
    if (timed) {
      finding.text += controls.empty() ? " (" : " (allowing for the machine, ";
      finding.text += format_change(change.low) + " to " + format_change(change.high) + ")";
    }

    // The controls are noisy too, so a change must show both with them and without.
    const double bar = 1 + threshold_, far = 1 + 2 * threshold_;
    const auto no_slower = [&](const Estimate& e) { return e.value <= bar && e.high <= far; };
    const auto excuses = [&](const Pair& control) {
      return raw.value <= bar * control.change().value;
    };
    if (std::min(change.low, alone.low) > bar) {
      finding.verdict = Verdict::Regression;
    } else if (std::max(change.high, alone.high) < 1 / bar) {
      finding.verdict = Verdict::Improvement;
    } else if (!controls.empty() && stable_controls == 0) {
      finding.text += "; its controls are not stable";
    } else if (raw.value > bar && change.value <= bar &&
               (stable_controls < 2 || !std::ranges::all_of(controls, excuses))) {
      finding.text += "; too few controls agree that the machine was slower";
    } else if (no_slower(change) && no_slower(Estimate() / change)) {
      finding.verdict = Verdict::Unchanged;
    } else if (no_slower(change) && no_slower(raw)) {
      finding.verdict = Verdict::NoSlower;
    }
  }

  const Results& before_;
  const Results& after_;
  double threshold_;
  std::optional<double> noise_;
};

}  // namespace

Verdict Comparison::verdict() const {
  if (count(Verdict::Regression) > 0) return Verdict::Regression;
  const bool sure = count(Verdict::Inconclusive) == 0 && doubts.empty();
  return sure ? Verdict::Unchanged : Verdict::Inconclusive;
}

Comparison compare(const NamedResults& before, const NamedResults& after, double threshold) {
  const Judge judge(before.results, after.results, threshold);
  Comparison comparison{.threshold = threshold, .noise = judge.noise()};
  for (const Case& work : after.results.cases) judge.add_findings(work, comparison.findings);
  const auto change = [](const Finding& f) { return f.change ? f.change->value : INFINITY; };
  std::stable_sort(comparison.findings.begin(), comparison.findings.end(),
                   [&](const Finding& a, const Finding& b) { return change(a) > change(b); });

  for (const NamedResults* run : {&before, &after}) {
    if (run->results.complete) continue;
    comparison.doubts.push_back(in_quotes(run->name) + " is incomplete: it was stopped after " +
                                count_of(run->results.cases.size(), "case") + ".");
  }
  if (comparison.count(Verdict::NotCompared) == comparison.findings.size()) {
    throw std::runtime_error("cannot compare " + in_quotes(before.name) + " with " +
                             in_quotes(after.name) +
                             ": no row by accrue or a user has a result in both");
  }
  return comparison;
}

}  // namespace cli::bench
