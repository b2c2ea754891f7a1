// The training loop.
#include "examples/lm/training.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numbers>
#include <sstream>
#include <stdexcept>

#include "examples/lm/files.h"

namespace lm {

using accrue::Tensor;

namespace {

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t rank_count(const Settings& settings) { return settings.ranks ? settings.ranks->size() : 1; }
int64_t own_rank(const Settings& settings) { return settings.ranks ? settings.ranks->rank() : 0; }

// Changes with the bytes and with their order.
void mix_in(uint32_t& checksum, const void* data, size_t bytes) {
  const size_t hash = std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
  checksum = checksum * 31 + static_cast<uint32_t>(hash);
}

accrue::SummedLoss summed_loss(const Model& model, const Batch& batch) {
  return {accrue::linear_cross_entropy(model.forward(batch.inputs), model.head(), batch.targets,
                                       accrue::Reduction::Sum),
          batch.tokens};
}

}  // namespace

double learning_rate_at(const Settings& settings, int64_t number, int64_t steps) {
  const auto step = static_cast<double>(number);
  const double rising = std::round(settings.warmup * static_cast<double>(steps));
  if (step <= rising) return settings.learning_rate * step / rising;
  const double past = (step - 1 - rising) / (static_cast<double>(steps) - rising);
  if (settings.schedule == "linear") return settings.learning_rate * (1 - past);
  if (settings.schedule == "cosine") {
    return settings.learning_rate * (1 + std::cos(std::numbers::pi * past)) / 2;
  }
  return settings.learning_rate;
}

Tensor mean_loss(const Model& model, const Batch& batch) {
  return accrue::linear_cross_entropy(model.forward(batch.inputs), model.head(), batch.targets);
}

Trainer::Trainer(const Model& model, std::span<const Sequence> sequences, const Settings& settings)
    : model_(model),
      sequences_(sequences),
      settings_(settings),
      micro_batches_per_pass_(divide_up(std::ssize(sequences), settings.micro_batch_size)),
      steps_per_pass_(divide_up(micro_batches_per_pass_, settings.window)),
      steps_(settings.steps.value_or(settings.epochs * steps_per_pass_)),
      optimizer_(model.trainable(), accrue::optim::AdamWOptions(settings.learning_rate)),
      accumulator_(model.trainable(), {.steps = divide_up(settings.window, rank_count(settings)),
                                       .max_norm = settings.max_norm,
                                       .group = settings.ranks,
                                       .split_invariant = settings.split_invariant}),
      window_loss_(accrue::zeros({}, model.head().options().dtype(accrue::kFloat64))) {}

int64_t Trainer::micro_batches() const {
  return steps_ / steps_per_pass_ * micro_batches_per_pass_ +
         steps_ % steps_per_pass_ * settings_.window;
}

std::span<const Sequence> Trainer::sequences_of(int64_t place_in_pass,
                                                int64_t micro_batches) const {
  const auto rest = sequences_.subspan(place_in_pass * settings_.micro_batch_size);
  return rest.first(std::min(micro_batches * settings_.micro_batch_size, std::ssize(rest)));
}

double Trainer::window_loss() const {
  if (!settings_.ranks) return window_loss_.item<double>();
  const Tensor total = window_loss_.to(settings_.ranks->device());
  settings_.ranks->start_sum(total);
  settings_.ranks->finish();
  return total.item<double>();
}

// A rank that is left without a micro-batch gives one of no weight.
bool Trainer::add_micro_batch(int64_t place_in_pass, int64_t count, int64_t length) {
  accrue::SummedLoss part;
  if (const int64_t rank = own_rank(settings_); rank < count) {
    part = summed_loss(
        model_, make_batch(sequences_of(place_in_pass + rank, 1), window_loss_.device(), length));
    window_loss_.add_(part.loss.detach());
  }
  return accumulator_.backward_sum(part.loss, static_cast<double>(part.count)) ||
         (place_in_pass + count == micro_batches_per_pass_ && accumulator_.flush());
}

bool Trainer::add_whole_window(std::span<const Sequence> sequences, int64_t length) {
  const auto start_of = [&](int64_t rank) {
    return std::ssize(sequences) * rank / rank_count(settings_);
  };
  const int64_t rank = own_rank(settings_), start = start_of(rank);
  return accumulator_.backward_batch(start_of(rank + 1) - start, [&](int64_t first, int64_t count) {
    return summed_loss(
        model_, make_batch(sequences.subspan(start + first, count), window_loss_.device(), length));
  });
}

std::optional<Step> Trainer::advance() {
  const int64_t first = micro_batches_done_ % micro_batches_per_pass_;
  const int64_t in_window = first % settings_.window;
  // A run that was saved in mid-window ends that window as it began it.
  const bool is_whole = settings_.splits_to_fit && in_window == 0;
  const int64_t count = std::min({is_whole ? settings_.window : rank_count(settings_),
                                  settings_.window - in_window, micro_batches_per_pass_ - first});
  last_tokens_ = 0;
  for (const Sequence& ids : sequences_of(first, count)) last_tokens_ += std::ssize(ids) - 1;
  window_tokens_ += last_tokens_;
  micro_batches_done_ += count;

  const auto window = sequences_of(first - in_window, settings_.window);
  const int64_t length = settings_.split_invariant ? longest_of(window) : 0;
  const bool complete =
      is_whole ? add_whole_window(window, length) : add_micro_batch(first, count, length);
  if (accumulator_.skipped() > 0) {
    throw std::runtime_error("the gradient is not finite at step " + std::to_string(steps_done()) +
                             ". Lower --learning-rate.");
  }
  if (!complete) return {};

  const double rate = learning_rate_at(settings_, steps_done(), steps_);
  optimizer_.param_groups()[0].options().set_lr(rate);
  optimizer_.step();
  const double loss = is_whole ? accumulator_.mean_loss().value_or(0)
                               : window_loss() / static_cast<double>(window_tokens_);
  const Step step{steps_done(), window_tokens_, loss, accumulator_.grad_norm().value_or(0), rate};
  window_loss_.zero_();
  window_tokens_ = 0;
  return step;
}

std::string Trainer::describe(const std::string& model_options) const {
  uint32_t text = 0;
  for (const Sequence& ids : sequences_) mix_in(text, ids.data(), ids.size() * sizeof ids[0]);
  uint32_t frozen = 0;
  for (const Tensor& parameter : model_.parameters()) {
    if (parameter.requires_grad()) continue;
    // A copy, since accrue does not pack a weight that may be written through a pointer.
    mix_in(frozen, parameter.cpu().clone().data_ptr(), parameter.nbytes());
  }
  std::ostringstream plan;
  plan << std::setprecision(15) << model_options << " --steps " << steps_ << " --micro-batch-size "
       << settings_.micro_batch_size << " --window " << settings_.window << " --lr "
       << settings_.learning_rate << " --schedule " << settings_.schedule << " --warmup "
       << settings_.warmup << " --max-norm " << settings_.max_norm
       << (settings_.split_invariant ? " --split-invariant" : "") << std::hex << ", text " << text;
  if (frozen != 0) plan << ", frozen weights " << frozen;
  return plan.str();
}

accrue::TrainingState Trainer::state(std::string& plan, double& loss_sum) {
  return {.optimizer = &optimizer_,
          .accumulator = &accumulator_,
          .values = {{"plan", plan},
                     {"micro_batches", micro_batches_done_},
                     {"window_tokens", window_tokens_},
                     {"window_loss", loss_sum}}};
}

void Trainer::save(const std::filesystem::path& path, const std::string& model_options) {
  std::string plan = describe(model_options);
  auto loss_sum = window_loss_.item<double>();
  accrue::save_checkpoint(path.string(), state(plan, loss_sum));
}

void Trainer::resume(const std::filesystem::path& path, const std::string& model_options) {
  std::string plan;
  double loss_sum = 0;
  try {
    accrue::load_checkpoint(path.string(), {.values = {{"plan", plan}}, .random = false});
    if (const std::string ours = describe(model_options); plan != ours) {
      throw FileError(path, "it is of another run.\n  saved: " + plan + "\n  now:   " + ours,
                      "Use the same flags and text, delete the file, or pass another --output.");
    }
    accrue::load_checkpoint(path.string(), state(plan, loss_sum));
  } catch (const accrue::Error& error) {
    throw std::runtime_error(std::string(error.what()) +
                             "\nDelete the file to start again, or pass another --output.");
  }
  window_loss_.fill_(loss_sum);
}

}  // namespace lm
