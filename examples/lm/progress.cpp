// The bar fits in 80 columns, since a line that wraps cannot be redrawn.
#include "examples/lm/progress.h"

#include <unistd.h>

#include <cinttypes>
#include <string>

namespace lm {
namespace {

constexpr int kBarWidth = 24;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Progress::Progress(std::FILE* out, const Trainer& trainer)
    : out_(out),
      trainer_(trainer),
      done_at_start_(trainer.micro_batches_done()),
      is_terminal_(isatty(fileno(out)) != 0) {
  draw_bar();
  std::fflush(out_);
}

Progress::~Progress() {
  erase_bar();
  std::fflush(out_);
}

void Progress::update(const std::optional<Step>& step) {
  micro_batches_ = trainer_.micro_batches_done() - done_at_start_;
  tokens_ += trainer_.last_tokens();
  step_tokens_ += trainer_.last_tokens();
  erase_bar();
  if (step) {
    const double seconds = seconds_since(step_started_);
    std::fprintf(out_,
                 "step %3" PRId64 "  loss %.6f  norm %7.4f  tokens %4" PRId64
                 "  lr %.1e  %.0f tokens/s  %.3f s\n",
                 step->number, step->loss, step->grad_norm, step->tokens, step->learning_rate,
                 static_cast<double>(step_tokens_) / seconds, seconds);
    step_tokens_ = 0;
    restart_step();
  }
  draw_bar();
  std::fflush(out_);
}

void Progress::draw_bar() const {
  if (!is_terminal_) return;
  const int64_t done = trainer_.micro_batches_done();
  const int64_t total = trainer_.micro_batches();
  const std::string filled(done * kBarWidth / total, '#');
  std::fprintf(out_, "[%-*s] %" PRId64 "/%" PRId64 " steps", kBarWidth, filled.c_str(),
               trainer_.steps_done(), trainer_.steps());
  if (micro_batches_ == 0) return;
  const double seconds = seconds_since(started_);
  const auto left = static_cast<int64_t>(seconds * static_cast<double>(total - done) /
                                         static_cast<double>(micro_batches_));
  std::fprintf(out_, "  %.0f tokens/s  %" PRId64 ":%02" PRId64 ":%02" PRId64 " left",
               static_cast<double>(tokens_) / seconds, left / 3600, left / 60 % 60, left % 60);
}

void Progress::erase_bar() const {
  if (is_terminal_) std::fputs("\r\033[K", out_);
}

}  // namespace lm
