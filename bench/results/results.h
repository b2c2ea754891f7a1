// What a run of `accrue bench` found.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cli::bench {

using Facts = std::map<std::string, std::string>;

enum class Role {
  Accrue,
  Variant,  ///< accrue used in another way, such as with fusion off.
  Peer,
  Limit,  ///< Moves the same bytes, and does no arithmetic.
  User,
};

enum class Status {
  Measured,
  Simulated,  ///< The output was right, but the device is not real, so nothing was timed.
  Wrong,
  Skipped,
};

enum class Unit { Seconds, Bytes, Count };

/// One way of doing a case's work.
struct Row {
  std::string by;  ///< Unique within the case. A user's kernel may have any text as its name.
  Role role = Role::Accrue;
  Status status = Status::Measured;
  std::string note;  ///< Why it is wrong or was skipped, or else what it refused in the probe.
  /// In the case's unit, in the order taken. Less is better. Empty unless it was measured.
  std::vector<double> samples;
  double bytes = 0;             ///< Read and written in the time of one sample; 0 if not counted.
  std::optional<double> error;  ///< Relative to a float64 sum.
  std::optional<bool> repeats;  ///< Whether a second run gave the same bits.
};

struct Target {
  std::string text;   ///< Such as "15x libtorch".
  std::string found;  ///< Such as "12.31x".
  bool met = false;
  bool judged = true;  ///< If a row that it needs is not stable, it is neither met nor missed.
};

/// One piece of work, and everything that was tried on it.
struct Case {
  std::string name;   ///< Unique within a run, and the same for the same work in every run.
  std::string suite;  ///< add, list, engine, precision, node, step, transformer and so on.
  /// Those that apply of: device, threads, size, types, offset, stride, tensors, streams, cache,
  /// strategy, batch, work and micro-batches. `size` is in bytes.
  Facts axes;
  Unit unit = Unit::Seconds;
  std::vector<Row> rows;
  std::vector<Target> targets;
  double left_out = 0;  ///< The share of the rounds that fell in slow spells, and were not kept.
};

struct Results {
  std::string version;  ///< accrue's.
  std::string commit;   ///< Empty if the source was not in git.
  std::string date;     ///< UTC, as 2026-01-31T12:00:00Z.
  std::vector<std::string> flags;
  Facts hardware;         ///< Such as cpu, cores, memory and cuda:0.
  Facts build;            ///< Such as compiler, type and target.
  Facts peers;            ///< The version of each that took part.
  Facts missing;          ///< For each other peer, how to get it.
  bool complete = false;  ///< False if the run was stopped early.
  std::vector<Case> cases;
  std::string baseline;  ///< The row that ratios are to. If empty, each case's first by accrue.
};

inline const Case* find_case(const Results& results, const std::string& name) {
  for (const Case& work : results.cases) {
    if (work.name == name) return &work;
  }
  return nullptr;
}

/// The first in that role.
inline const Row* find_row(const Case& work, Role role) {
  const auto found = std::ranges::find(work.rows, role, &Row::role);
  return found != work.rows.end() ? &*found : nullptr;
}

inline const Row* find_row(const Case& work, const std::string& by) {
  for (const Row& row : work.rows) {
    if (row.by == by) return &row;
  }
  return nullptr;
}

}  // namespace cli::bench
