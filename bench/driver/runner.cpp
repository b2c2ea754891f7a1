#include "bench/driver/runner.h"

#include <unistd.h>

#include <system_error>

#include "bench/results/figures.h"
#include "bench/worker/contents.h"
#include "cli/support/signals.h"

namespace cli::bench {
namespace {

class Runner {
 public:
  Runner(const Trial& trial, Workers& workers, const Sampler& sampler)
      : trial_(trial), workers_(workers), sampler_(sampler) {
    for (const Entrant& entrant : trial.entrants) {
      const Status status = entrant.skipped.empty() ? Status::Measured : Status::Skipped;
      rows_.push_back({entrant.by, entrant.role, status, entrant.skipped, {}, entrant.bytes});
    }
  }

  std::vector<Row> run() {
    if (trial_.uses_arena) fill_arena();
    // Shared operands are checked backwards, so that they are left as accrue's check leaves them,
    // whoever spoiled them. Otherwise accrue goes first, as a peer may take its operands from it.
    for (std::size_t turn = 0; turn < rows_.size() && trial_.measure != Measure::Direct; ++turn) {
      const std::size_t i = trial_.uses_arena ? rows_.size() - 1 - turn : turn;
      attempt(i, [&] { check(i); });
    }
    if (trial_.measure == Measure::Time) {
      time();
      // One that went wrong only later may have spoiled the operands of the others.
      if (!users_are_still_right()) {
        fill_arena();
        time();
      }
    } else {
      for (int round = 0; round < trial_.samples; ++round) {
        for (std::size_t i = 0; i < rows_.size(); ++i) {
          attempt(i, [&] { rows_[i].samples.push_back(sample(i)); });
        }
      }
    }
    if (caught_signal() != 0) throw Interrupted{caught_signal()};
    workers_.clear();
    resize_arena(0);
    for (Row& row : rows_) {
      if (row.status != Status::Measured) row.samples.clear();
      for (double& value : row.samples) value /= trial_.units;
    }
    return rows_;
  }

 private:
  Worker worker_of(std::size_t i) const {
    return {trial_.entrants[i].command, trial_.entrants[i].pool, trial_.device, trial_.threads};
  }

  worker::Message ask(std::size_t i, const worker::Message& request) {
    return workers_.ask(worker_of(i), request);
  }

  void resize_arena(std::int64_t bytes) const {
    if (ftruncate(workers_.arena(), bytes) == 0) return;
    throw std::system_error(errno, std::generic_category(),
                            "cannot make room for " + in_quotes(trial_.work.name));
  }

  void fill_arena() const {
    const worker::Layout layout(trial_.arguments);
    resize_arena(layout.bytes());
    const worker::Mapping mapping(workers_.arena(), layout.bytes());
    worker::fill_operands(layout, mapping.data(), layout.sets);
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
      put_out(rows_[i], Status::Wrong, error.what());
      // After a fault, CUDA refuses all further work in that process.
      if (trial_.device != "cpu") forget(i);
    } catch (const Interrupted&) {
      // It must not pass through Google Benchmark. `run` throws it again.
    }
  }

  /// The number of the row's job, which is made if its worker does not have it.
  const std::string& job(std::size_t i) {
    if (!jobs_.contains(i)) {
      worker::Message request{"make"};
      for (const auto& [key, value] : trial_.arguments.with(trial_.entrants[i].arguments).values) {
        append(request, {key, value});
      }
      const worker::Message answer = ask(i, request);
      jobs_[i] = answer.at(0);
      simulated_ = answer.at(1) == "simulated";
    }
    return jobs_.at(i);
  }

  void check(std::size_t i) {
    const worker::Message accuracy = ask(i, {"check", job(i)});
    if (!accuracy.empty()) {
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

  void time() {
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
    const std::vector<std::vector<double>> samples = sampler_(timers, trial_.samples);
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
  const Sampler& sampler_;
  std::vector<Row> rows_;
  std::map<std::size_t, std::string> jobs_;
  std::map<std::size_t, double> first_timings_;  ///< Seconds for a step, by row.
  bool simulated_ = false;
};

}  // namespace

std::vector<Row> run_trial(const Trial& trial, Workers& workers, const Sampler& sampler) {
  return Runner(trial, workers, sampler).run();
}

}  // namespace cli::bench
