// Accumulator::capture, and the replays of what it recorded.
//
// The graph holds a micro-batch's forward and backward passes. It always adds to sums that lie at
// fixed addresses, so a replay first makes zeros of those that a window has yet to start. What
// changes from one replay to the next is in a few words on the device, which the replay uploads.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/core/scoped_value.h"
#include "runtime/device/capture.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/statistics_scope.h"
#include "runtime/tensor/captured_memory.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/stream_use.h"
#include "runtime/train/accumulator.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kCaptureOp = "Accumulator::capture";
constexpr const char* kReplayOp = "CapturedMicroBatch";

/// The places of the words. A ticket's base takes two. The graph adds to the last, so that is
/// uploaded only once in a window, as zero.
enum Argument : std::int64_t {
  kRandomBase = 0,
  kRoundingBase = 2,
  kSeed = 4,
  kLossFactor,
  kLossSum,
  kArguments
};

/// One of the words as a floating number.
Tensor number_in(const Tensor& arguments, Argument place, ScalarType type = kFloat64,
                 IntArrayRef sizes = {}) {
  const auto offset = place * static_cast<std::int64_t>(sizeof(std::int64_t) / elementSize(type));
  return make_tensor(impl(arguments).storage, arguments.device(), type, sizes,
                     contiguous_strides(sizes), offset);
}

RandomTicket ticket_in(const Tensor& arguments, Argument base, std::int64_t call = 0) {
  return {0, call, reinterpret_cast<const std::int64_t*>(impl(arguments).data) + base};
}

bool has_hooks_on(const Tensor& leaf) {
  const GradState& state = *find_grad_state(impl(leaf));
  const NodePtr node = autograd::impl::try_get_grad_accumulator(leaf);
  return node ? has_hooks(*node) : !state.hooks.empty() || !state.post_accumulate_hooks.empty();
}

/// Draws the generator's next numbers, and leaves them for whoever comes next.
class BorrowedNumbers final : public RandomTape {
 public:
  BorrowedNumbers() = default;
  BorrowedNumbers(const BorrowedNumbers&) = delete;
  BorrowedNumbers& operator=(const BorrowedNumbers&) = delete;
  /// Undoes a `manual_seed`, but not the draws of other threads.
  ~BorrowedNumbers() {
    const RandomTicket now = random_state();
    if (now.seed != first_.seed || now.call < first_.call) set_random_state(first_);
  }

  RandomTicket draw() override { return {first_.seed, first_.call + draws_++}; }

 private:
  const RandomTicket first_ = random_state();
  std::int64_t draws_ = 0;
};

}  // namespace

class CapturedImpl final : RandomTape {
 public:
  CapturedImpl(AccumulatorImpl& accumulator, std::function<Tensor()> mean_loss)
      : accumulator_(accumulator.handle()), mean_loss_(std::move(mean_loss)) {
    ACCRUE_CHECK(mean_loss_, kCaptureOp, ": the function is empty.");
    accumulator.check_takes_means(kCaptureOp);
    const auto on_cpu = [](const Tensor& leaf) { return leaf.device().is_cpu(); };
    if (std::ranges::all_of(accumulator.sums().leaves(), on_cpu)) return;
    accumulator.between_micro_batches(kCaptureOp,
                                      [&](SumSet& sums) { record(sums, warm_up(sums)); });
  }

  bool replay(double weight) {
    const std::shared_ptr<AccumulatorImpl*> handle = accumulator_.lock();
    ACCRUE_CHECK(handle, kReplayOp, ": its Accumulator has been destroyed.");
    AccumulatorImpl& accumulator = **handle;
    accumulator.check_weight(kReplayOp, weight);
    if (!graph_.launcher)
      return accumulator.backward("Accumulator::backward", mean_loss_(), weight,
                                  /*is_summed=*/false);

    graph_.platform->check_live(kReplayOp, "graph");
    check_parameters(accumulator.sums());
    // Another Accumulator may have had the last word on the gradients.
    accumulator.between_micro_batches(kReplayOp, [&](SumSet& sums) {
      sums.take_charge(kReplayOp, /*afresh=*/false);
      check_gradients(sums);
    });
    memory_.check(kReplayOp);
    // A micro-batch without weight still uses up its random numbers, as its forward pass would.
    return accumulator.take_micro_batch(
        kReplayOp, {weight, loss_type_}, [&] { random_base_ = reserve_random(draws_); },
        [&](SumSet& sums, LossSum& losses, Seed seed, RandomTicket rounding) {
          launch(sums, losses, seed, rounding);
        });
  }

 private:
  struct Leaf {
    Revision place;
    bool requires_grad;
  };

  RandomTicket draw() override { return ticket_in(arguments_, kRandomBase, draws_++); }

  /// Runs the function once for real, so that what it sets up on first use exists. Returns the
  /// loss's device.
  Device warm_up(SumSet& sums) {
    BorrowedNumbers numbers;
    const ScopedValue<RandomTape*> tape(random_tape, &numbers);
    const SumSet::SetAside aside(sums, SumSet::SetAside::kForNothing);
    const StatisticsScope statistics(StatisticsScope::Updates::Skipped);
    const std::uint32_t accesses = sums_accessed;
    const Tensor loss = mean_loss_();
    check_loss(kCaptureOp, loss);
    ACCRUE_CHECK(sums_accessed == accesses && !aside.has_sums() && !sums.find_changed_leaf(),
                 kCaptureOp,
                 ": the function used a gradient or changed a parameter. It must only compute the "
                 "loss: call backward, zero_grad and step outside it.");
    ACCRUE_CHECK(!loss.device().is_cpu(), kCaptureOp, ": the loss, ", Describe{loss},
                 ", is on the CPU, but parameters are on a device. Keep the loss there.");
    return loss.device();
  }

  void record(SumSet& sums, Device device) {
    empty_cache(device);  // The graph cannot use what the warm-up has left in the cache.
    sums.fix_addresses(kCaptureOp, device, /*of_compensation=*/true);
    arguments_ = allocate(kCaptureOp, {kArguments}, kInt64, device);
    loss_sum_ = number_in(arguments_, kLossSum);

    const SumSet::SetAside aside(sums, SumSet::SetAside::kForCapture);
    sums.start_rounding(ticket_in(arguments_, kRoundingBase));
    for (const Tensor& each : sums.leaves()) {
      if (const Tensor& sum = leaf_sum(each).value(); sum.defined()) memory_.note_own(impl(sum));
    }
    Capture capture(kCaptureOp, device);
    {
      const ScopedValue memory(captured_memory, &memory_);
      const ScopedValue<RandomTape*> tape(random_tape, this);
      const Tensor loss = mean_loss_();
      check_loss(kCaptureOp, loss);
      loss_type_ = loss.dtype();
      const Tensor seed = number_in(arguments_, kSeed, loss_type_, loss.sizes());
      const Tensor factor = number_in(arguments_, kLossFactor);
      memory_.note(impl(arguments_), false);
      for (const Tensor* each : {&seed, &factor, &std::as_const(loss_sum_)})
        memory_.note_own(impl(*each));
      WindowScope scope{&sums};
      const ScopedValue inside(current_window, &scope);
      loss.backward(seed);
      const NoGradGuard no_grad;
      claim(loss);
      loss_sum_.add_(pointwise(kCaptureOp, Op::Mul, factor, loss.view({})));
    }
    graph_ = capture.finish();
    memory_.seal(kCaptureOp, *graph_.pool);
    reached_ = aside.reached();
    for (const Tensor& each : sums.leaves()) {
      leaves_.push_back({Revision::of(each).place(), each.requires_grad()});
    }
    for (const std::size_t i : reached_) buffers_.push_back(buffer_place(sums.leaves()[i]));
  }

  static Revision buffer_place(const Tensor& leaf) {
    return Revision::of(leaf_sum(leaf).buffer()).place();
  }

  void check_parameters(const SumSet& sums) const {
    const std::vector<Tensor>& now = sums.leaves();
    for (std::size_t i = 0; i < now.size(); ++i) {
      ACCRUE_CHECK(
          Revision::of(now[i]).place() == leaves_[i].place, kReplayOp, ": the parameter ",
          Describe{now[i]},
          " has moved, or changed its shape or type, since it was captured. Capture again.");
      ACCRUE_CHECK(now[i].requires_grad() == leaves_[i].requires_grad, kReplayOp,
                   ": the parameter ", Describe{now[i]},
                   " has been frozen or unfrozen since it was captured. Capture again.");
    }
  }

  void check_gradients(const SumSet& sums) const {
    for (std::size_t k = 0; k < reached_.size(); ++k) {
      const Tensor& leaf = sums.leaves()[reached_[k]];
      ACCRUE_CHECK(buffer_place(leaf) == buffers_[k], kReplayOp, ": the gradient of ",
                   Describe{leaf},
                   " has been given another buffer or type since it was captured. Capture again.");
      ACCRUE_CHECK(!has_hooks_on(leaf), kReplayOp, ": the parameter ", Describe{leaf},
                   " has a hook, which a replay cannot run. Remove it, or use backward.");
    }
  }

  void launch(SumSet& sums, LossSum& losses, Seed seed, RandomTicket rounding) {
    const NoGradGuard no_grad;
    const Tensor words = tensor(std::vector<std::int64_t>{random_base_.seed, random_base_.call,
                                                          rounding.seed, rounding.call, 0, 0, 0});
    fill(kReplayOp, number_in(words, kSeed, loss_type_), seed.value);
    fill(kReplayOp, number_in(words, kLossFactor), seed.loss_factor);
    const std::int64_t count = losses.include(loss_sum_) ? kArguments : kLossSum;
    claim(arguments_);
    copy(kReplayOp, row_range(arguments_, 0, count), row_range(words, 0, count));
    sums.start_from_zero(kReplayOp, reached_);

    memory_.before_launch();
    const Stream stream = current_stream(arguments_.device());
    graph_.launcher->launch(kReplayOp, graph_.platform->queue(stream));
    memory_.after_launch(*graph_.platform, stream);
  }

  const std::weak_ptr<AccumulatorImpl*> accumulator_;
  const std::function<Tensor()> mean_loss_;

  CapturedMemory memory_;
  Graph graph_;  // It has no launcher on the CPU.
  Tensor arguments_;
  Tensor loss_sum_;
  ScalarType loss_type_ = kFloat32;
  std::int64_t draws_ = 0;
  RandomTicket random_base_{};
  std::vector<Leaf> leaves_;
  std::vector<std::size_t> reached_;  // The leaves that get a gradient.
  std::vector<Revision> buffers_;     // One for each of those.
};

}  // namespace detail

CapturedMicroBatch Accumulator::capture(std::function<Tensor()> mean_loss) {
  return CapturedMicroBatch(std::make_unique<detail::CapturedImpl>(
      detail::AccumulatorImpl::of(detail::kCaptureOp, *this), std::move(mean_loss)));
}

CapturedMicroBatch::CapturedMicroBatch(std::unique_ptr<detail::CapturedImpl> impl)
    : impl_(std::move(impl)) {}
CapturedMicroBatch::CapturedMicroBatch(CapturedMicroBatch&&) noexcept = default;
CapturedMicroBatch& CapturedMicroBatch::operator=(CapturedMicroBatch&&) noexcept = default;
CapturedMicroBatch::~CapturedMicroBatch() = default;

bool CapturedMicroBatch::operator()(double weight) const {
  ACCRUE_CHECK(impl_, detail::kReplayOp, ": it has been moved from.");
  return impl_->replay(weight);
}

}  // namespace accrue
