// A failure at every allocation and every launch of a training step.
#include "tests/streams/support.h"

namespace {

/// Two layers on two devices, with a tied weight that is used on two streams.
class Trainer {
 public:
  Trainer(Device near, Device far) : side_(near), far_(far) {
    manual_seed(0);
    for (const Device device : {near, near, far}) {
      weights_.push_back(randn({4, 4}).to(device).requires_grad_());
    }
    optimizer_.emplace(weights_);
  }

  void step() {
    backward();
    nn::utils::clip_grad_norm_(weights_, 1.0);
    optimizer_->step();
  }

  /// Compares the next gradients with the CPU's for the same weights.
  void check_next_step() {
    Trainer cpu(kCPU, kCPU);
    for (int i = 0; i < 3; ++i) cpu.weights_[i].detach().copy_(weights_[i].detach());
    cpu.backward();
    backward();
    for (int i = 0; i < 3; ++i) EXPECT_THAT(weights_[i].grad(), IsCloseTo(cpu.weights_[i].grad()));
    step();
    for (const Tensor& each : weights_) EXPECT_THAT(each.isfinite(), IsAll(1));
  }

 private:
  void backward() {
    optimizer_->zero_grad();
    for (int micro_batch = 0; micro_batch < 2; ++micro_batch) {
      const Tensor h = embedding(weights_[0], tensor({micro_batch, 3}, side_.device()));
      const Tensor branch = fork_join(side_, [&] { return linear(h, weights_[1]).tanh(); });
      const Tensor logits = linear((branch + linear(h, weights_[1])).to(far_), weights_[2]);
      nn::functional::cross_entropy(logits, tensor({2, 0}, far_)).backward();
    }
  }

  Stream side_;
  Device far_;
  std::vector<Tensor> weights_;
  std::optional<optim::AdamW> optimizer_;
};

void fail_each(std::int64_t sim::Faults::*fault, std::int64_t sim::Counts::*counter) {
  const Warnings quiet;
  std::int64_t count = 1;
  for (std::int64_t nth = 0; nth <= count && !::testing::Test::HasFailure(); ++nth) {
    SCOPED_TRACE(nth);
    sim::Machine machine({.devices = 2,
                          .seed = static_cast<std::uint64_t>(nth),
                          .reuse_at_once = true,
                          .locations = false});
    {
      Trainer trainer(sim_device(0), sim_device(1));
      sim::Faults faults;
      faults.*fault = nth;
      machine.inject(faults);
      if (nth == 0) {
        const std::int64_t before = machine.counts().*counter;
        trainer.step();
        count = machine.counts().*counter - before;
      } else {
        EXPECT_ERROR(trainer.step(), " on sim:", "made to fail");
      }
      trainer.check_next_step();
    }
    EXPECT_THAT(machine.races(), IsEmpty());
    for (const int device : {0, 1}) EXPECT_EQ(memory_stats(sim_device(device)).in_use, 0);
  }
  EXPECT_GT(count, 40);
}

TEST(Faults, AnyAllocationMayFail) {
  fail_each(&sim::Faults::allocation, &sim::Counts::allocations);
}

TEST(Faults, AnyLaunchMayFail) { fail_each(&sim::Faults::launch, &sim::Counts::launches); }

}  // namespace
