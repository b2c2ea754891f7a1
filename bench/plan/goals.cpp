#include "bench/plan/goals.h"

#include <sstream>

#include "bench/results/figures.h"
#include "bench/results/format.h"

namespace cli::bench {
namespace {

using Verdict = std::optional<Target>;

double median(const Row* row) { return quantile(row->samples, 0.5); }

/// `target`, with no verdict unless all the rows that it rests on are stable.
Target resting_on(const Case& work, const std::vector<const Row*>& rows, Target target) {
  target.judged = std::ranges::all_of(rows, [&](const Row* row) { return is_stable(work, *row); });
  target.met = target.met && target.judged;
  return target;
}

std::string times(double factor) {
  std::ostringstream text;
  text << factor << 'x';
  return text.str();
}

}  // namespace

Goal faster_than(const std::string& theirs, double factor, const std::string& ours) {
  return [=](const Case& work, const Results&) -> Verdict {
    const Row *first = measured_row(work, ours), *second = measured_row(work, theirs);
    if (!first || !second) return {};
    const double ratio = median(second) / median(first);
    return resting_on(work, {first, second},
                      {(ours == "accrue" ? "" : ours + " ") + times(factor) + " " + theirs,
                       format_ratio(ratio), ratio >= factor});
  };
}

Goal never_behind_a_peer(double factor) {
  return [=](const Case& work, const Results&) -> Verdict {
    const Row *ours = measured_row(work, "accrue"), *best = best_peer(work, /*at_best=*/false);
    if (!ours || !best || median(ours) <= 0) return {};
    const double ratio = median(best) / median(ours);
    return resting_on(
        work, {ours, best_peer(work, /*at_best=*/true)},
        {times(factor) + " the best peer", format_ratio(ratio) + " " + best->by, ratio >= factor});
  };
}

Goal share_of_limit(double share) {
  return [=](const Case& work, const Results&) -> Verdict {
    const Row *ours = measured_row(work, "accrue"), *limit = best_limit(work);
    const std::optional<double> found = ours ? figures_of(work, *ours)->share : std::nullopt;
    if (!found) return {};
    // The row is named, since it is no limit where accrue is far above it.
    return resting_on(work, {ours, limit},
                      {times(share) + " the bandwidth of " + in_quotes(limit->by),
                       format_ratio(*found), *found >= share});
  };
}

Goal at_most_times(double factor, const std::string& other) {
  return [=](const Case& work, const Results&) -> Verdict {
    const Row *ours = measured_row(work, "accrue"), *theirs = measured_row(work, other);
    if (!ours || !theirs) return {};
    Samples ratios = ours->samples;
    for (std::size_t i = 0; i < ratios.size(); ++i) ratios[i] /= theirs->samples.at(i);
    const double ratio = quantile(ratios, 0.5);
    return resting_on(work, {ours, theirs},
                      {"at most " + times(factor) + " " + in_quotes(other),
                       format_fixed(ratio, 3) + "x", ratio <= factor});
  };
}

Goal below_times_case(double factor, const std::string& name) {
  return [=](const Case& work, const Results& results) -> Verdict {
    const Case* other = find_case(results, name);
    const Row *ours = measured_row(work, "accrue"),
              *base = other ? measured_row(*other, "accrue") : nullptr;
    if (!ours || !base || median(base) <= 0) return {};
    const double ratio = median(ours) / median(base);
    return resting_on(
        work, {ours, base},
        {"under " + times(factor) + " " + in_quotes(name), format_ratio(ratio), ratio < factor});
  };
}

Goal below(double bound) {
  return [=](const Case& work, const Results&) -> Verdict {
    const Row* ours = measured_row(work, "accrue");
    if (!ours) return {};
    return resting_on(work, {ours},
                      {"under " + format_value(bound, work.unit),
                       format_value(median(ours), work.unit), median(ours) < bound});
  };
}

Goal is_zero() {
  return [](const Case& work, const Results&) -> Verdict {
    const Row* ours = measured_row(work, "accrue");
    if (!ours) return {};
    return Target{"none", format_value(median(ours), work.unit), median(ours) == 0};
  };
}

Goal more_accurate(const std::string& ours, const std::string& theirs, double factor) {
  return [=](const Case& work, const Results&) -> Verdict {
    const std::optional<double> first = find_row(work, ours)->error,
                                second = find_row(work, theirs)->error;
    if (!first || !second) return {};
    return Target{ours + "'s error " + times(factor) + " below " + theirs + "'s",
                  *first > 0 ? format_ratio(*second / *first) : "exact",
                  *second >= factor * *first};
  };
}

Goal under_peak(double bytes_per_second) {
  return [=](const Case& work, const Results&) -> Verdict {
    const auto bandwidth = [&](const Row& row) {
      return figures_of(work, row).value_or(Figures()).bytes_per_second.value_or(0);
    };
    const Row& fastest = *std::ranges::max_element(work.rows, {}, bandwidth);
    const double most = bandwidth(fastest);
    if (most == 0) return {};
    return resting_on(work, {&fastest},
                      {"all under the memory's peak", format_percent(most / bytes_per_second),
                       most < bytes_per_second});
  };
}

}  // namespace cli::bench
