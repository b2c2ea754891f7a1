// autograd::checkpoint. The graph is recorded as usual, but holds stand-ins for its saved tensors.
#include <accrue/autograd.h>
#include <accrue/ops.h>

#include "runtime/core/mutex.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/current.h"
#include "runtime/engine/pass.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/saved_tensor.h"
#include "runtime/tensor/random.h"
#include "runtime/tensor/slices.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

using Body = std::function<variable_list(const variable_list&)>;

constexpr const char* kSameWork = ". It must do the same work both times.";
constexpr const char* kWhatToDo =
    " Capture by value whatever it reads that changes before backward.";

/// A function that adds hooks or looks at a `grad()` will do so again in the middle of a pass. An
/// empty hook on its results has the pass treat it as it does any hook.
void announce_program_code(const variable_list& results) {
  for (const Tensor& each : results) {
    if (each.grad_fn())
      each.grad_fn()->add_pre_hook([](const variable_list& grads) { return grads; });
  }
}

/// Enough of a function's results to notice that it has computed others.
class Fingerprint {
 public:
  void take(const variable_list& results) {
    const NoGradGuard no_grad;
    for (const Tensor& each : checked(results)) marks_.push_back({each.sum(kFloat64), each.norm()});
  }

  void check(const variable_list& results) const {
    const NoGradGuard no_grad;
    const variable_list again = checked(results);
    ACCRUE_CHECK(again.size() == marks_.size(), "checkpoint: the function gave ", marks_.size(),
                 " floating results at first, and ", again.size(), " when run again", kSameWork);
    for (std::size_t i = 0; i < again.size(); ++i) {
      const auto& [sum, norm] = marks_[i];
      claim(sum);
      claim(norm);
      // The program's own kernels may round differently each time.
      const Tensor differs = (again[i].sum(kFloat64) - sum).abs() > norm.to(kFloat64) * 1e-5;
      if (sum.device().is_cpu()) {
        ACCRUE_CHECK(!differs.item<bool>(), "checkpoint: the function's result ",
                     Describe{again[i]}, " had other values when it was run again", kSameWork,
                     kWhatToDo);
      } else {
        // A bad index is the one fault that a device reports without making the host wait.
        const Tensor unused = empty({1}, sum.options());
        gather_rows("checkpoint: the function gave other results when run again", unused,
                    sum.view({1}), 0, differs.to(kInt64).view({1}));
      }
    }
  }

 private:
  static variable_list checked(variable_list results) {
    std::erase_if(results, [](const Tensor& each) {
      return !each.defined() || each.is_sparse() || !each.is_floating_point();
    });
    for (const Tensor& each : results) claim(each);
    return results;
  }

  std::vector<std::pair<Tensor, Tensor>> marks_;  // The sum and the norm of each.
};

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
    if (before != std::pair(hooks_added, sums_accessed)) announce_program_code(results);
    if (!entries_.empty()) fingerprint_.take(results);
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
    std::uint64_t storage;
    bool wanted;
    Tensor value;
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

  RandomTicket draw() override {
    if (stage_ == Stage::Recording) {
      const ScopedValue tape(random_tape, outer_tape_);
      return tickets_.emplace_back(draw_random());
    }
    ACCRUE_CHECK(next_ticket_ < tickets_.size(), "checkpoint: the function drew random numbers ",
                 tickets_.size(), " times at first, and more when run again", kSameWork);
    return tickets_[next_ticket_++];
  }

  std::unique_ptr<DeferredTensor> on_save(const Tensor& data) override {
    const TensorImpl& saved = impl(data);
    if (stage_ == Stage::Recording) {
      // Kept until the function returns, in case it runs a backward pass of its own.
      entries_.push_back({saved.sizes, saved.dtype, saved.storage->version(), saved.storage->id(),
                          true, alias(saved)});
      return std::make_unique<StandIn>(shared_from_this(), entries_.size() - 1);
    }
    if (next_entry_++ >= entries_.size()) return nullptr;
    Entry& entry = entries_[next_entry_ - 1];
    ACCRUE_CHECK(data.sizes() == entry.sizes && saved.dtype == entry.dtype,
                 "checkpoint: the function saved ", entry.dtype, " ", entry.sizes,
                 " at first, and ", Describe{data}, " when run again", kSameWork);
    // Equal results do not rule this out: an adapter starts as zeros.
    const std::uint64_t storage = saved.storage->id();
    ACCRUE_CHECK(!saved.wants_grad || storage == entry.storage || storage >= first_new_storage_ ||
                     std::ranges::count(input_storages_, storage) > 0,
                 "checkpoint: the function used ", Describe{data},
                 " when run again, and another tensor at first", kSameWork, kWhatToDo);
    if (saved.wants_grad && storage == entry.storage)
      check_unchanged(*replayed_for_, data, entry.version);
    if (entry.wanted) entry.value = alias(saved);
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
    input_storages_.clear();
    for (const Input& each : inputs_) {
      Tensor& value = inputs.emplace_back(unpack(each, owner));
      if (!each.requires_grad) continue;
      value = value.detach().requires_grad_();
      input_storages_.push_back(impl(value).storage->id());
    }
    next_ticket_ = next_entry_ = 0;
    replayed_for_ = &owner;
    first_new_storage_ = Storage::next_id();
    const ScopedValue stage(stage_, Stage::Replaying);
    const ScopedValue mode(grad_mode, true);
    const ScopedValue watcher(stream_watcher,
                              Pass::current() ? &Pass::current()->streams() : nullptr);
    const AllowFork users_code;
    // The function's own waits are right only for the streams that it first ran on.
    streams_.apply([&] {
      const variable_list results = call_body(inputs);
      ACCRUE_CHECK(next_entry_ == entries_.size(), "checkpoint: the function saved ",
                   entries_.size(), " tensors at first, and ", next_entry_, " when run again",
                   kSameWork);
      for (const Entry& each : entries_) {
        if (each.value.defined()) check_unchanged(owner, each.value, each.version);
      }
      fingerprint_.check(results);
    });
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
  std::uint64_t first_new_storage_ = 0;  // Storages with a lower id are older than the replay.
  std::vector<std::uint64_t> input_storages_;  // An outer checkpoint may have made them again.
  Fingerprint fingerprint_;
};

}  // namespace

variable_list autograd::checkpoint(Body function, const variable_list& inputs) {
  ACCRUE_CHECK(function, "checkpoint: the function is empty.");
  if (!grad_mode) return function(inputs);
  return std::make_shared<Frame>(std::move(function), inputs)->record(inputs);
}

}  // namespace accrue
