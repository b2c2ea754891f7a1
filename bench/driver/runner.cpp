#include "bench/driver/runner.h"

#include <unistd.h>

#include <iostream>

#include "bench/results/format.h"
#include "bench/worker/contents.h"
#include "cli/support/signals.h"

namespace cli::bench {
namespace {

class Runner {
 public:
  Runner(const Trial& trial, Workers& workers) : trial_(trial), workers_(workers) {
    for (const Entrant& entrant : trial.entrants) {
      const Status status = entrant.skipped.empty() ? Status::Measured : Status::Skipped;
      rows_.push_back({entrant.by, entrant.role, status, entrant.skipped, {}, entrant.bytes});
    }
  }

  std::vector<Row> run(const Sampler& sampler) {
    if (trial_.measure != Measure::Direct) check_all();
    if (trial_.measure == Measure::Time) {
      time(sampler);
      // One that went wrong only later may have spoiled the operands of the others.
      if (!users_are_still_right()) {
        fill_arena(layout_->sets);
        time(sampler);
      }
    } else {
      for (int round = 0; round < trial_.samples; ++round) {
        for (std::size_t i = 0; i < rows_.size(); ++i) {
          attempt(i, [&] { rows_[i].samples.push_back(sample(i)); });
        }
      }
    }
    finish();
    for (Row& row : rows_) {
      if (row.status != Status::Measured) row.samples.clear();
      for (double& value : row.samples) value /= trial_.units;
    }
    return rows_;
  }

  void profile(std::ostream& out) {
    check_all();
    out << printable(trial_.work.name) << '\n' << std::flush;
    for (std::size_t i = 0; i < rows_.size() && caught_signal() == 0; ++i) {
      Row& row = rows_[i];
      if (row.status == Status::Simulated) row.status = Status::Measured;
      attempt(i, [&] {
        const worker::Message step = ask(i, {"profile", job(i), trial_.work.name + ": " + row.by});
        row.note = "one step in process " + step.at(0);
        if (trial_.device != "cpu") return;
        row.note += ", at " + format_fixed(std::stod(step.at(1)), 9) + "," +
                    format_fixed(std::stod(step.at(2)), 9);
      });
      const char* verdict = row.status == Status::Wrong     ? "WRONG: "
                            : row.status == Status::Skipped ? "skipped: "
                                                            : "";
      out << printable("  " + row.by + ": " + verdict + row.note) << '\n' << std::flush;
    }
    finish();
    if (std::ranges::count(rows_, Status::Wrong, &Row::status) > 0) throw ChecksFailed();
  }

 private:
  Worker worker_of(std::size_t i) const {
    return {trial_.entrants[i].command, trial_.entrants[i].pool, trial_.device, trial_.threads};
  }

  worker::Message ask(std::size_t i, const worker::Message& request) {
    return workers_.ask(worker_of(i), request);
  }

  void fill_arena(std::int64_t sets) const {
    worker::Contents(*layout_, worker::Values::Ordinary).fill(arena_->data(), sets);
  }

  /// accrue goes first, as a peer may take its operands from it.
  void check_all() {
    if (trial_.uses_arena) {
      layout_ = std::make_unique<worker::Layout>(trial_.arguments);
      for (std::size_t i = 0; i < rows_.size(); ++i) {
        const std::shared_ptr<KernelProbe>& probe = trial_.entrants[i].probe;
        if (!probe) continue;
        attempt(i,
                [&] { rows_[i].note = probe->admit(workers_, trial_.arguments.number("offset")); });
      }
      arena_ = std::make_unique<worker::Mapping>(workers_.arena(), layout_->bytes());
      fill_arena(layout_->sets);
    }
    for (std::size_t i = 0; i < rows_.size(); ++i) attempt(i, [&] { check(i); });
    if (arena_) fill_arena(1);
  }

  void finish() {
    if (caught_signal() != 0) throw Interrupted{caught_signal()};
    workers_.clear();
    arena_.reset();
    std::ignore = ftruncate(workers_.arena(), 0);
  }

  /// Does `action` for a row that is still in, and puts the row out if that fails.
  void attempt(std::size_t i, const std::function<void()>& action) {
    const auto put_out = [](Row& row, Status status, const char* note) {
      row.status = status;
      row.note = note;
    };
    if (rows_[i].status != Status::Measured) return;
    try {
      action();
    } catch (const worker::Skipped& reason) {
      put_out(rows_[i], Status::Skipped, reason.what());
    } catch (const WorkerLost& error) {
      put_out(rows_[i], Status::Wrong, error.what());
      forget(i);
    } catch (const std::exception& error) {
      if (const auto* failure = dynamic_cast<const WorkFailed*>(&error))
        std::cerr << failure->traceback;
      put_out(rows_[i], Status::Wrong, error.what());
      // After a fault, CUDA refuses all further work in that process.
      if (trial_.device != "cpu") forget(i);
    }
  }

  /// The number of the row's job, which is made if its worker does not have it.
  const std::string& job(std::size_t i) {
    if (!jobs_.contains(i)) {
      worker::Arguments arguments = trial_.arguments.with(trial_.entrants[i].arguments);
      if (layout_) arguments = arguments.with(layout_->as_arguments());
      const worker::Message answer = ask(i, arguments.after("make"));
      jobs_[i] = answer.at(0);
      simulated_ = answer.at(1) == "simulated";
    }
    return jobs_.at(i);
  }

  void check_sums(std::size_t i, worker::Values values) {
    worker::Contents contents(*layout_, values);
    contents.fill(arena_->data());
    ask(i, {"check", job(i)});
    if (rows_[i].role == Role::Limit) return;  // It does not add, and checks itself.
    const std::string fault = contents.fault_in(arena_->data());
    if (!fault.empty()) throw std::runtime_error(fault);
  }

  void check(std::size_t i) {
    if (arena_) {
      // A compiler may have made code for this very size. Ordinary values go last, to be timed.
      if (rows_[i].role == Role::User) check_sums(i, worker::Values::Special);
      check_sums(i, worker::Values::Ordinary);
    } else if (const worker::Message accuracy = ask(i, {"check", job(i)}); !accuracy.empty()) {
      rows_[i].error = std::stod(accuracy.at(0));
      rows_[i].repeats = accuracy.at(1) == "yes";
    }
    if (simulated_ && trial_.rehearses) ask(i, {"rehearse", job(i)});
    if (simulated_) rows_[i].status = Status::Simulated;
    if (needs_new_process()) forget(i);
  }

  /// Short steps are cheap to sample and one timing of them is noisy, so those always stay in.
  void skip_if_far_behind(std::size_t i) const {
    const auto own = first_timings_.find(i);
    if (rows_[i].role != Role::Peer || own == first_timings_.end() || own->second < 0.1) return;
    for (const auto& [other, seconds] : first_timings_) {
      if (rows_[other].role != Role::Peer || own->second < 2 * seconds) continue;
      throw worker::Skipped("its first timing was " + format_ratio(own->second / seconds) +
                            " that of " + rows_[other].by);
    }
  }

  void time(const Sampler& sampler) {
    std::vector<Timer> timers(rows_.size());
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      timers[i] = [this, i](std::int64_t steps) {
        std::optional<double> seconds;
        attempt(i, [&] {
          if (trial_.drops_slow_peers) skip_if_far_behind(i);
          // A step this long gains nothing from warm caches.
          const char* warm_up = first_timings_.contains(i) && first_timings_[i] > 1 ? "0" : "1";
          seconds = std::stod(ask(i, {"time", job(i), std::to_string(steps), warm_up}).at(0));
          first_timings_.emplace(i, *seconds / static_cast<double>(steps));
        });
        return seconds;
      };
    }
    const std::vector<std::vector<double>> samples = sampler(timers, trial_.samples);
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i].samples = samples[i];
  }

  bool users_are_still_right() {
    bool right = true;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (rows_[i].role != Role::User || rows_[i].status != Status::Measured) continue;
      attempt(i, [&] { check(i); });
      if (rows_[i].status == Status::Measured) continue;
      rows_[i].note = "after its first calls, " + rows_[i].note;
      right = false;
    }
    return right;
  }

  bool needs_new_process() const {
    return trial_.measure == Measure::FirstTime || trial_.measure == Measure::FirstBytes;
  }

  /// Ends the row's process, and with it every job there.
  void forget(std::size_t i) {
    workers_.end(worker_of(i));
    std::erase_if(jobs_, [&](const auto& job) { return worker_of(job.first) == worker_of(i); });
  }

  double sample(std::size_t i) {
    if (trial_.measure == Measure::Direct) return trial_.entrants[i].sample();
    if (!needs_new_process()) {
      return std::stod(
          ask(i, {trial_.measure == Measure::Growth ? "growth" : "allocations", job(i)}).at(0));
    }
    const worker::Message answer = ask(i, {"first-step", job(i)});
    forget(i);
    return std::stod(answer.at(trial_.measure == Measure::FirstTime ? 0 : 1));
  }

  const Trial& trial_;
  Workers& workers_;
  // Null unless the trial uses the arena.
  std::unique_ptr<worker::Layout> layout_;
  std::unique_ptr<worker::Mapping> arena_;
  std::vector<Row> rows_;
  std::map<std::size_t, std::string> jobs_;
  std::map<std::size_t, double> first_timings_;  ///< Seconds for a step, by row.
  bool simulated_ = false;
};

}  // namespace

std::vector<Row> run_trial(const Trial& trial, Workers& workers, const Sampler& sampler) {
  return Runner(trial, workers).run(sampler);
}

void profile_trial(const Trial& trial, Workers& workers, std::ostream& out) {
  if (trial.measure == Measure::Direct) {
    throw std::runtime_error("cannot profile " + in_quotes(trial.work.name) + ": it has no step");
  }
  workers.allow_for_profiler();
  Runner(trial, workers).profile(out);
  workers.end_all();
}

}  // namespace cli::bench
