#include "bench/plan/goals.h"

#include <sstream>

#include "bench/results/phrases.h"

namespace cli::bench {
namespace {

using Verdict = std::optional<Target>;

std::optional<Figures> figures_by(const Case& work, const std::string& by) {
  const Row* row = find_row(work, by);
  return row ? figures_of(work, *row) : std::nullopt;
}

std::string times(double factor) {
  std::ostringstream text;
  text << factor << 'x';
  return text.str();
}

}  // namespace

Goal faster_than(const std::string& theirs, double factor, const std::string& ours) {
  return [=](const Case& work, const Results&) -> Verdict {
    const auto first = figures_by(work, ours), second = figures_by(work, theirs);
    if (!first || !second) return {};
    const double ratio = second->median / first->median;
    return Target{(ours == "accrue" ? "" : ours + " ") + times(factor) + " " + theirs,
                  format_ratio(ratio), ratio >= factor};
  };
}

Goal never_behind_a_peer(double factor) {
  return [=](const Case& work, const Results&) {
    Verdict verdict;
    double least = INFINITY;
    for (const Row& row : work.rows) {
      const double ratio = figures_of(work, row).value_or(Figures()).ratio.value_or(INFINITY);
      if (row.role != Role::Peer || ratio >= least) continue;
      least = ratio;
      verdict = {times(factor) + " the best peer", format_ratio(ratio) + " " + row.by,
                 ratio >= factor};
    }
    return verdict;
  };
}

Goal share_of_limit(double share) {
  return [=](const Case& work, const Results&) -> Verdict {
    const std::optional<double> found = figures_by(work, "accrue").value_or(Figures()).share;
    if (!found) return {};
    return Target{format_fixed(100 * share, 0) + "% of the limit", format_percent(*found),
                  *found >= share};
  };
}

Goal at_most_times(double factor, const std::string& other) {
  return [=](const Case& work, const Results&) -> Verdict {
    if (!figures_by(work, "accrue") || !figures_by(work, other)) return {};
    std::vector<double> ratios = find_row(work, "accrue")->samples;
    for (std::size_t i = 0; i < ratios.size(); ++i)
      ratios[i] /= find_row(work, other)->samples.at(i);
    const double ratio = quantile(ratios, 0.5);
    return Target{"at most " + times(factor) + " " + in_quotes(other), format_fixed(ratio, 3) + "x",
                  ratio <= factor};
  };
}

Goal below_times_case(double factor, const std::string& name) {
  return [=](const Case& work, const Results& results) -> Verdict {
    const Case* other = find_case(results, name);
    const auto ours = figures_by(work, "accrue"),
               base = other ? figures_by(*other, "accrue") : std::nullopt;
    if (!ours || !base || base->median <= 0) return {};
    const double ratio = ours->median / base->median;
    return Target{"under " + times(factor) + " " + in_quotes(name), format_ratio(ratio),
                  ratio < factor};
  };
}

Goal below(double bound) {
  return [=](const Case& work, const Results&) -> Verdict {
    const auto ours = figures_by(work, "accrue");
    if (!ours) return {};
    return Target{"under " + format_value(bound, work.unit), format_value(ours->median, work.unit),
                  ours->median < bound};
  };
}

Goal is_zero() {
  return [](const Case& work, const Results&) -> Verdict {
    const auto ours = figures_by(work, "accrue");
    if (!ours) return {};
    return Target{"none", format_value(ours->median, work.unit), ours->median == 0};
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
    double most = 0;
    for (const Row& row : work.rows) {
      most = std::max(most, figures_of(work, row).value_or(Figures()).bytes_per_second.value_or(0));
    }
    if (most == 0) return {};
    return Target{"all under the memory's peak", format_percent(most / bytes_per_second),
                  most < bytes_per_second};
  };
}

}  // namespace cli::bench
