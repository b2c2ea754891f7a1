// Prints a line for each optimizer step. On a terminal, a bar below them follows each micro-batch.
#pragma once

#include <chrono>
#include <cstdio>

#include "examples/lm/training.h"

namespace lm {

class Progress {
 public:
  Progress(std::FILE* out, const Trainer& trainer);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Removes the bar.
  ~Progress();

  // Call it with each result of Trainer::advance.
  void update(const std::optional<Step>& step);
  // Leaves the time since the last update out of the next step's.
  void restart_step() { step_started_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  void draw_bar() const;
  void erase_bar() const;

  std::FILE* out_;
  const Trainer& trainer_;
  int64_t done_at_start_;
  bool is_terminal_;
  // These count from where a resumed run took over.
  int64_t micro_batches_ = 0, tokens_ = 0, step_tokens_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point step_started_ = started_;
};

}  // namespace lm
