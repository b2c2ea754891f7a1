// The progress line. It fits in 80 columns, since a line that wraps cannot be redrawn.
#include "examples/fashion_mnist/progress.h"

#include <unistd.h>

#include <string>

namespace fashion_mnist {

constexpr int kBarWidth = 16;
constexpr std::chrono::milliseconds kRedrawEvery{50};

Progress::Progress(std::FILE* out, int epoch, int epochs, int64_t samples)
    : out_(out),
      is_terminal_(isatty(fileno(out)) != 0),
      epoch_(epoch),
      epochs_(epochs),
      total_(samples) {}

void Progress::advance(int64_t samples, double loss) {
  done_ += samples;
  loss_sum_ += loss * static_cast<double>(samples);
  advanced_ = Clock::now();
  if (is_terminal_ && advanced_ - drawn_ >= kRedrawEvery) {
    draw();
    std::fflush(out_);
    drawn_ = advanced_;
  }
}

void Progress::finish(double test_accuracy) {
  draw();
  std::fprintf(out_, "  test %.2f%%\n", test_accuracy);
  std::fflush(out_);
}

void Progress::draw() {
  std::fprintf(out_, "%sepoch %d/%d", is_terminal_ ? "\r\033[K" : "", epoch_, epochs_);
  if (is_terminal_) {
    const std::string filled(done_ * kBarWidth / total_, '#');
    std::fprintf(out_, " [%-*s]", kBarWidth, filled.c_str());
  }
  const auto done = static_cast<double>(done_);
  std::fprintf(out_, "  loss %.4f  %.0f samples/s", loss_sum_ / done, done / seconds());
}

}  // namespace fashion_mnist
