#include "bench/results/drift.h"

#include <cmath>

#include "bench/results/figures.h"

namespace cli::bench {
namespace {

// Changes are logarithms here, so that twice and half are the same distance.
using Changes = std::vector<double>;

bool has_new_version(const Results& before, const Results& after, const Row& row) {
  for (const auto& [peer, version] : after.peers) {
    const auto old = before.peers.find(peer);
    if (row.by.starts_with(peer) && old != before.peers.end() && old->second != version)
      return true;
  }
  return false;
}

Changes control_changes(const Results& before, const Results& after, const Case& work) {
  Changes changes;
  const Case* old_work = find_case(before, work.name);
  if (old_work == nullptr || old_work->unit != Unit::Seconds || work.unit != Unit::Seconds)
    return {};
  for (const Row& row : work.rows) {
    const Row* old = find_row(*old_work, row.by);
    if (!is_control(row) || old == nullptr || old->samples.empty() || row.samples.empty() ||
        has_new_version(before, after, row)) {
      continue;
    }
    const double change = std::log(quantile(row.samples, 0.5) / quantile(old->samples, 0.5));
    if (std::isfinite(change)) changes.push_back(change);
  }
  return changes;
}

/// Adds how far each change is from the median of the others.
void add_strays(const Changes& changes, Changes& strays) {
  if (changes.size() < 2) return;
  for (std::ptrdiff_t i = 0; i < std::ssize(changes); ++i) {
    Changes others = changes;
    others.erase(others.begin() + i);
    strays.push_back(std::abs(changes[i] - quantile(others, 0.5)));
  }
}

/// Empty if there are too few to tell.
std::optional<double> noise_of(const Changes& strays) {
  constexpr std::size_t kFewest = 10;
  // 4.1 standard deviations of normal noise, which one row in 50,000 exceeds.
  constexpr double kTimesNinthDecile = 2.5;
  if (strays.size() < kFewest) return std::nullopt;
  return std::expm1(kTimesNinthDecile * quantile(strays, 0.9));
}

}  // namespace

Drifts::Drifts(const Results& before, const Results& after) {
  Changes all;
  Changes strays_within_cases;
  for (const Case& work : after.cases) {
    const Changes changes = control_changes(before, after, work);
    if (changes.empty()) continue;
    factors_[work.name] = std::exp(quantile(changes, 0.5));
    add_strays(changes, strays_within_cases);
    all.insert(all.end(), changes.begin(), changes.end());
  }
  if (all.empty()) return;

  const double median = quantile(all, 0.5);
  for (double& change : all) change = std::abs(change - median);
  whole_run_ = {.factor = std::exp(median), .noise = noise_of(all).value_or(0)};
  noise_within_cases_ = noise_of(strays_within_cases).value_or(whole_run_.noise);
}

Drift Drifts::of(const Case& work) const {
  if (work.unit != Unit::Seconds) return {};
  const auto found = factors_.find(work.name);
  return found != factors_.end() ? Drift{found->second, noise_within_cases_} : whole_run_;
}

std::optional<Drift> Drifts::typical() const {
  if (factors_.empty()) return std::nullopt;
  return Drift{whole_run_.factor, noise_within_cases_};
}

}  // namespace cli::bench
