// Shows how far an epoch has come: a bar on a terminal, and one plain line per epoch elsewhere.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>

namespace fashion_mnist {

class Progress {
 public:
  Progress(std::FILE* out, int epoch, int epochs, int64_t samples);

  // Counts samples that have been trained on, and their mean loss.
  void advance(int64_t samples, double loss);
  // Ends the line. The speed shown leaves out the time since the last advance().
  void finish(double test_accuracy);

  double seconds() const { return std::chrono::duration<double>(advanced_ - started_).count(); }
  int64_t samples_done() const { return done_; }

 private:
  using Clock = std::chrono::steady_clock;

  void draw();

  std::FILE* out_;
  bool is_terminal_;
  int epoch_;
  int epochs_;
  int64_t total_;
  int64_t done_ = 0;
  double loss_sum_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point advanced_ = started_;
  Clock::time_point drawn_;
};

}  // namespace fashion_mnist
