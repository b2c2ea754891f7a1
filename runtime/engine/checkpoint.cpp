// autograd::checkpoint. The graph is recorded as usual, but holds stand-ins for its saved tensors.
#include <accrue/autograd.h>

#include "runtime/core/mutex.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/current.h"
#include "runtime/engine/pass.h"
#include "runtime/engine/spot_check.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/saved_tensor.h"
#include "runtime/graph/statistics_scope.h"
#include "runtime/tensor/invariance.h"
#include "runtime/tensor/random.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

using Body = std::function<variable_list(const variable_list&)>;

constexpr const char* kSameWork = ". It must do the same work both times.";

/// A function that adds hooks or looks at a `grad()` will do so again in the middle of a pass. An
/// empty hook on its results has the pass treat it as it does any hook.
void announce_program_code(const variable_list& results) {
  for (const Tensor& each : results) {
    if (each.grad_fn())
      each.grad_fn()->add_pre_hook([](const variable_list& grads) { return grads; });
  }
}

/// One call of `checkpoint`, shared by its stand-ins.
class Frame final : public std::enable_shared_from_this<Frame>, SaveObserver, RandomTape {
 public:
  Frame(Body body, const variable_list& inputs) : body_(std::move(body)) {
    for (const Tensor& each : inputs) {
      inputs_.push_back({SavedTensor(each, SavedTensor::Role::Constant), each.requires_grad()});
    }
  }

  variable_list record(const variable_list& inputs) {
    outer_tape_ = random_tape;
    const std::pair before(hooks_added, sums_accessed);
    variable_list results = call_body(inputs);
    has_own_kernels_ = custom_nodes_made != custom_nodes_before_;
    if (before != std::pair(hooks_added, sums_accessed)) announce_program_code(results);
    stage_ = Stage::Recorded;
    for (Entry& entry : entries_) entry.value.reset();
    return results;
  }

 private:
  enum class Stage { Recording, Recorded, Replaying, Replayed };

  struct Input {
    SavedTensor value;
    bool requires_grad;
  };

  struct Entry {
    Shape sizes;
    ScalarType dtype;
    std::uint64_t version;
    bool wanted;
    Tensor value;
    Revision place;
    std::optional<std::size_t> spots;
  };

  class StandIn final : public DeferredTensor {
   public:
    StandIn(std::shared_ptr<Frame> frame, std::size_t index)
        : frame_(std::move(frame)), index_(index) {}
    ~StandIn() override { frame_->drop(index_); }
    Tensor fetch(Node& owner) override { return frame_->fetch(index_, owner); }

   private:
    std::shared_ptr<Frame> frame_;
    std::size_t index_;
  };

  variable_list call_body(const variable_list& inputs) {
    const ScopedValue observer(save_observer, this);
    const ScopedValue tape(random_tape, this);
    return body_(inputs);
  }

  bool reseed(RandomTicket state) override {
    return is_repeating() || (outer_tape_ && outer_tape_->reseed(state));
  }

  bool is_repeating() const override {
    return stage_ != Stage::Recording || (outer_tape_ && outer_tape_->is_repeating());
  }

  RandomTicket draw() override { return draw_from({}); }

  RandomTicket draw_from(const Generator& generator) override {
    if (stage_ == Stage::Recording) {
      const ScopedValue tape(random_tape, outer_tape_);
      return tickets_.emplace_back(generator.defined() ? draw_random(generator) : draw_random());
    }
    ACCRUE_CHECK(next_ticket_ < tickets_.size(), "checkpoint: the function drew random numbers ",
                 tickets_.size(), " times at first, and more when run again", kSameWork);
    return tickets_[next_ticket_++];
  }

  std::unique_ptr<DeferredTensor> on_save(const Tensor& data, bool is_constant) override {
    const TensorImpl& saved = impl(data);
    if (stage_ == Stage::Recording) {
      // Kept until the function returns, in case it runs a backward pass of its own.
      entries_.push_back({saved.sizes, saved.dtype, saved.storage->version(), true, alias(saved),
                          Revision::of(data).place()});
      // What a Function saves beside its operands and results may be scratch memory.
      const bool may_be_anything = is_constant && custom_nodes_made != custom_nodes_before_;
      if (!saved.sparse && saved.count > 0 && !may_be_anything)
        entries_.back().spots = spot_check_.note(data);
      return std::make_unique<StandIn>(shared_from_this(), entries_.size() - 1);
    }
    if (next_entry_++ >= entries_.size()) return nullptr;
    Entry& entry = entries_[next_entry_ - 1];
    ACCRUE_CHECK(data.sizes() == entry.sizes && saved.dtype == entry.dtype,
                 "checkpoint: the function saved ", entry.dtype, " ", entry.sizes,
                 " at first, and ", Describe{data}, " when run again", kSameWork);
    if (entry.wanted) entry.value = alias(saved);
    if (!entry.wanted && !saved.wants_grad) return nullptr;
    if (Revision::of(data).place() == entry.place) {
      check_unchanged(*replayed_for_, data, entry.version);
    } else if (entry.spots) {
      spot_check_.compare(*entry.spots, data);
    }
    return nullptr;
  }

  static Tensor unpack(const Input& input, Node& owner) {
    try {
      return input.value.unpack(owner, false);
    } catch (const Error& error) {
      fail({"checkpoint: an input must stay as it is until the function runs again. ",
            error.what()});
    }
  }

  void replay(Node& owner) {
    if (Pass::current()) Pass::current()->batch().flush();
    variable_list inputs;
    for (const Input& each : inputs_) {
      Tensor& value = inputs.emplace_back(unpack(each, owner));
      if (each.requires_grad) value = value.detach().requires_grad_();
    }
    next_ticket_ = next_entry_ = 0;
    replayed_for_ = &owner;
    spot_check_.start();
    const ScopedValue stage(stage_, Stage::Replaying);
    const ScopedValue mode(grad_mode, true);
    const ScopedValue watcher(stream_watcher,
                              Pass::current() ? &Pass::current()->streams() : nullptr);
    const StatisticsScope statistics(StatisticsScope::Updates::Skipped);
    const AllowFork users_code;
    // The function's own waits are right only for the streams that it first ran on.
    streams_.apply([&] { call_body(inputs); });
    ACCRUE_CHECK(next_entry_ == entries_.size(), "checkpoint: the function saved ", entries_.size(),
                 " tensors at first, and ", next_entry_, " when run again", kSameWork);
    spot_check_.finish(has_own_kernels_ || was_invariant_ != Invariance::is_on());
  }

  Tensor fetch(std::size_t index, Node& owner) {
    const std::lock_guard lock(mutex_);
    // A replay that is not this thread's own was cut short by fork().
    if (stage_ == Stage::Recorded || (stage_ == Stage::Replaying && !mutex_.is_nested())) {
      replay(owner);
      stage_ = Stage::Replayed;
    }
    ACCRUE_CHECK(
        stage_ != Stage::Replaying,
        "checkpoint: the function ran a backward pass through a result of its first call.");
    // What the function makes has the same version both times, so a difference means a change:
    // within the function, or to a tensor that it captured.
    const Entry& entry = entries_[index];
    check_unchanged(owner, entry.value, entry.version);
    claim(entry.value);
    return entry.value;
  }

  void drop(std::size_t index) {
    const std::lock_guard lock(mutex_);
    entries_[index].wanted = false;
    entries_[index].value.reset();
  }

  Body body_;
  const CurrentStreams streams_;
  std::vector<Input> inputs_;
  RandomTape* outer_tape_ = nullptr;
  std::vector<RandomTicket> tickets_;
  std::size_t next_ticket_ = 0;

  RecursiveMutex mutex_;  // A replay may free nodes, and so stand-ins.
  Stage stage_ = Stage::Recording;
  std::vector<Entry> entries_;
  std::size_t next_entry_ = 0;
  const Node* replayed_for_ = nullptr;

  SpotCheck spot_check_;
  const std::uint32_t custom_nodes_before_ = custom_nodes_made;
  const bool was_invariant_ = Invariance::is_on();
  bool has_own_kernels_ = false;
};

}  // namespace

variable_list autograd::checkpoint(Body function, const variable_list& inputs) {
  ACCRUE_CHECK(function, "checkpoint: the function is empty.");
  if (!grad_mode) return function(inputs);
  return std::make_shared<Frame>(std::move(function), inputs)->record(inputs);
}

}  // namespace accrue
