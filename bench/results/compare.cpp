#include "bench/results/compare.h"

#include <algorithm>
#include <limits>

#include "bench/results/figures.h"
#include "bench/results/names.h"
#include "bench/results/phrases.h"
#include "bench/results/statistics.h"
#include "cli/support/text.h"

namespace cli::bench {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The chance that unchanged code has any regression, were the samples the only noise.
constexpr double kFalseAlarms = 0.05;

/// With fewer samples than this, a time says too little of its own spread, and needs the wide
/// margin.
constexpr std::size_t kFewestSamples = 5;
constexpr double kWideMargin = 0.5;

/// How much an error may grow where the bits do not repeat, so that the error is itself random.
constexpr double kRandomErrorMargin = 1;

/// A change in a median, which stands only if the rank test passes beside all the others.
struct Claim {
  std::size_t finding = 0;
  Verdict verdict = Verdict::Regression;
  double p_value = 1;
  bool apart = false;  ///< No samples overlap, which is the most that a few of them can show.
};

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

class Judge {
 public:
  Judge(const Results& before, const Results& after, double threshold)
      : drifts_(before, after), threshold_(threshold) {}

  /// `old_work` is null for a new case, where only a wrong row is worth a finding.
  void add_case(const Case* old_work, const Case& work) {
    for (const Row& row : work.rows) {
      if (is_control(row)) continue;
      const Row* old = old_work != nullptr ? find_row(*old_work, row.by) : nullptr;
      if (const Strings faults = faults_of(old, row, threshold_); !faults.empty()) {
        findings_.push_back(
            {work.name, row.by, Verdict::Regression, join(faults, "; "), kInfinity});
      } else if (old != nullptr) {
        add_pair(old_work->unit, *old, work, row);
      } else if (old_work != nullptr) {
        findings_.push_back({work.name, row.by, Verdict::NotCompared, "only in the second run"});
      }
    }
    if (old_work == nullptr) return;
    for (const Row& old : old_work->rows) {
      if (is_control(old) || find_row(work, old.by) != nullptr) continue;
      findings_.push_back({work.name, old.by, Verdict::NotCompared, "only in the first run"});
    }
  }

  Comparison finish() && {
    for (const Verdict verdict : {Verdict::Regression, Verdict::Improvement}) settle(verdict);
    return {std::move(findings_), drifts_.typical()};
  }

 private:
  void add_pair(Unit old_unit, const Row& old, const Case& work, const Row& row) {
    Finding& finding = findings_.emplace_back(Finding{work.name, row.by, Verdict::NotCompared});
    if (old_unit != work.unit) {
      finding.text = "was in " + name_of(old_unit) + ", now in " + name_of(work.unit);
    } else if (old.status != row.status) {
      finding.text = "was " + name_of(old.status) + ", now " + name_of(row.status);
      if (!row.note.empty()) finding.text += ": " + row.note;
    } else if (row.status == Status::Measured) {
      weigh_samples(old, work, row, finding);
    } else {
      finding.text = name_of(row.status) + " in both runs";
      if (row.status == Status::Simulated) finding.verdict = Verdict::Unchanged;
    }
  }

  void weigh_samples(const Row& old, const Case& work, const Row& row, Finding& finding) {
    const Drift drift = drifts_.of(work);
    const double from = quantile(old.samples, 0.5);
    const double to = quantile(row.samples, 0.5);
    finding.change = (from == to ? 1 : to / from) / drift.factor;
    finding.verdict = finding.change > 1 + threshold_ ? Verdict::Unsure : Verdict::Unchanged;
    finding.text = format_value(from, work.unit) + " -> " + format_value(to, work.unit);
    if (from > 0) finding.text += ", " + format_change(to / from);
    if (drift.factor != 1) finding.text += " (machine " + format_change(drift.factor) + ")";

    const bool few = work.unit == Unit::Seconds &&
                     std::min(old.samples.size(), row.samples.size()) < kFewestSamples;
    const double bar = 1 + std::max({threshold_, drift.noise, few ? kWideMargin : 0});
    // Drift can excuse a change but not make one, since the controls are noisy too.
    ++tests_;
    claim_excess(Verdict::Regression, old.samples, row.samples, bar * std::max(1.0, drift.factor));
    claim_excess(Verdict::Improvement, row.samples, old.samples, bar / std::min(1.0, drift.factor));
  }

  /// Claims `verdict` for the last finding, if the medians say that `high` exceeds `factor` times
  /// `low`.
  void claim_excess(Verdict verdict, std::vector<double> low, const std::vector<double>& high,
                    double factor) {
    for (double& sample : low) sample *= factor;
    if (quantile(high, 0.5) <= quantile(low, 0.5)) return;
    claims_.push_back({.finding = findings_.size() - 1,
                       .verdict = verdict,
                       .p_value = rank_test(low, high),
                       .apart = quantile(high, 0) > quantile(low, 1)});
  }

  void settle(Verdict verdict) {
    std::vector<double> p_values;
    for (const Claim& claim : claims_) {
      if (claim.verdict == verdict) p_values.push_back(claim.p_value);
    }
    p_values.resize(tests_, 1);
    const double limit = discovery_limit(p_values, kFalseAlarms);
    for (const Claim& claim : claims_) {
      if (claim.verdict == verdict && (claim.apart || claim.p_value <= limit)) {
        findings_[claim.finding].verdict = verdict;
      }
    }
  }

  Drifts drifts_;
  double threshold_;
  std::vector<Finding> findings_;
  std::vector<Claim> claims_;
  std::size_t tests_ = 0;
};

}  // namespace

Comparison compare(const Results& before, const Results& after, double threshold) {
  Judge judge(before, after, threshold);
  for (const Case& work : after.cases) judge.add_case(find_case(before, work.name), work);
  return std::move(judge).finish();
}

}  // namespace cli::bench
