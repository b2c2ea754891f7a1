// The sum behind a tensor's `grad()`, and every way in which the library changes it.
//
// Training adds many gradients into one tensor for each parameter: one for each use of the
// parameter, in each backward pass, until the program clears it. A LeafSum owns that tensor, with
// the lock that guards it and the settings that shape it. A gradient arrives in one of four ways:
//
// - At the source. A node offers a Contribution, such as "a @ b", and `add_at_source` has the
//   product's kernel add it straight into the sum, so that the gradient never exists by itself.
//   runtime/engine/at_source.h decides whether the program could tell. A small micro-batch's
//   product may wait, to be added with later ones: see joined_products.h.
// - As a tensor, from the leaf's AccumulateGrad node, through `add`. The first is adopted if nobody
//   else can see its memory, and copied otherwise. Later ones are added in place by the
//   accumulation kernel, which reads a bfloat16 term as it is, even for a float32 sum.
// - In a batch. On a device, a launch costs more than adding a small tensor, so `add` leaves such
//   terms with the pass's SumBatch, which adds them all with one launch.
// - In order. In a split-invariant window, everything comes through `add_in_order`, and goes to an
//   OrderedSum: see ordered_sum.h.
//
// The settings are the sum's type, the buffer that it lives in, and how it rounds. The program sets
// the first two with `set_grad_dtype` and `set_grad_buffer`. An Accumulator leaves those alone, and
// lends the sum a SumPolicy. For each setting the latest choice holds, and a policy ends with its
// owner.
//
// Every write follows one convention: take the lock; `claim` the memory, which makes the current
// stream wait for the others that used it; raise its version, so that graphs which saved it and
// open windows notice; queue the kernel. The host never waits for a device.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "runtime/accumulate/contribution.h"
#include "runtime/accumulate/ordered_sum.h"
#include "runtime/accumulate/outcome.h"
#include "runtime/core/mutex.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/random.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

class SumBatch;
class SumSet;

/// How an Accumulator wants one leaf's gradients summed.
struct SumPolicy {
  enum class Rounding : std::uint8_t { Nearest, Kahan, Stochastic };

  ScalarType sum_type(const TensorImpl& leaf) const {
    return widens ? compute_type(leaf.dtype) : leaf.dtype;
  }
  /// Only a half-precision sum rounds at random.
  bool rounds_to_nearest(ScalarType type) const {
    return rounding == Rounding::Stochastic ? elementSize(type) != 2
                                            : rounding == Rounding::Nearest;
  }
  /// A buffer stops fitting when the leaf is converted or moved, and is then not used.
  bool buffer_fits(const TensorImpl& leaf) const;

  const SumSet* owner = nullptr;
  bool widens = false;  ///< Whether a half-precision leaf gets a float32 sum.
  Tensor buffer;        ///< The leaf's slice of a flat buffer, if there is one.
  Rounding rounding = Rounding::Nearest;
  Tensor compensation;    ///< What a Kahan sum has lost so far. Its first addition makes it.
  RandomTicket ticket{};  ///< For stochastic rounding.
};

/// Passes on several threads may add to one sum. The program must keep everything else, such as
/// reading, clearing or changing a setting, apart from those passes.
class LeafSum {
 public:
  explicit LeafSum(TensorImpl& leaf) : leaf_(&leaf), type_(leaf.dtype) {}

  /// The `grad()`. The program may assign anything to it, so each use checks it.
  Tensor& value() {
    catch_up();
    if (ordered_) [[unlikely]]
      show_preview();
    return value_;
  }
  /// The type in which gradients are to be summed.
  ScalarType type() const { return type_; }
  /// Tells whether the sum has changed. Coalescing it or looking at it is no change.
  Revision revision() const {
    const Revision now = Revision::of(value_);
    if (ordered_ && ordered_->hidden.defined() && now == ordered_->shown) {
      return Revision::of(ordered_->hidden);
    }
    return now == once_coalesced_ ? before_coalescing_ : now;
  }
  bool is_listed_by(const SumSet* set) const;
  bool is_listed() const;

  /// What has happened since a window last stamped the sum, so that it can name the cause.
  struct Changes {
    const SumSet* window = nullptr;  ///< The one that did. Null if none has.
    const char* op = nullptr;  ///< The last operation to clear, clip, convert or step with it.
    /// If a backward pass has added to it since then, the leaf's version at that time.
    std::optional<std::uint64_t> added_at;
    bool was_started = false;  ///< Such a pass found it undefined.
  } changes;
  void note_use_by(const char* op) { changes = {changes.window, op}; }

  // Within a backward pass.

  /// Adds a gradient of the leaf's sizes and device, which is first converted in place if the sum's
  /// type cannot hold it. With a batch, the sum may be complete only once that is flushed.
  void add(Tensor& term, SumBatch* batch);
  /// Returns false, having done nothing, if the sum's memory or rounding does not allow it.
  bool add_at_source(const Contribution& contribution);
  /// OrderedSum::add. An empty `use` is set to the micro-batch's next.
  bool add_in_order(std::optional<std::size_t>& use, const Contribution& contribution,
                    IntArrayRef sizes);
  /// For `retain_grad`: adds into new memory, since the program may hold the old value.
  void add_retained(const Tensor& term);
  /// Keeps the sum's memory from being reused before the current stream is done with it.
  void keep_for_caller();

  /// If set, it is called when a pass has finished with the leaf, after the leaf's hooks. It may
  /// read this sum but no other, and so, unlike a hook, it keeps no gradient from its fastest way.
  std::function<void()> on_complete;

  /// A captured pass may add only to a sum that is Ready for it, or whose leaf it made itself.
  enum class InCapture : std::uint8_t { No, Ready, Reached };
  InCapture in_capture = InCapture::No;

  // Between passes.

  /// `zero_grad`: makes the sum undefined, or else zeros without history, or sparse with no rows.
  void clear(bool set_to_none);
  /// Null unless the sum is being taken in order. `total` is then without the rest.
  OrderedSum* ordered() {
    hide_preview();
    return ordered_.get();
  }
  const Tensor& total() { return ordered() ? value_ : value(); }
  /// Goes on from a saved OrderedSum, once the total has been restored.
  void restore_order(std::vector<OrderedSum::Use> uses) {
    ordered_ = std::make_unique<OrderedSum>(std::move(uses));
  }
  /// Adds the rest, and makes this an ordinary sum again.
  void finish_order();
  /// Overwrites the sum with these dense values, which may have another type or device.
  void assign(const Tensor& values);
  /// Makes what the buffer now holds the sum.
  void start_in_buffer() { start_with(alias(impl(buffer_))); }
  /// Undoes an assignment of other memory to `grad()`, and keeps its values.
  void return_to_buffer() { move_into(buffer_); }
  /// Starts an undefined sum from a saved one, adopting its memory where a pass would.
  void restore(Tensor saved);
  /// The strided tensor that holds a defined sum's numbers, each exactly once. To get one, a sparse
  /// sum is coalesced and a broadcast one is copied.
  const TensorImpl& elements();
  /// Brings the sum to the leaf's device and to `type()`, after the leaf has been converted.
  void convert() {
    note_use_by("Module::to");
    finish_order();
    if (value_.defined()) value_ = value_.to(leaf_->device, type_);
  }
  /// Moves the sum into memory of its own.
  void unshare() { value_ = value_.clone(); }

  /// The program's own settings. Both convert the value.
  void set_type(const char* op, ScalarType type);
  void set_buffer(const Tensor& buffer);
  const Tensor& own_buffer() const { return own_buffer_; }
  /// The buffer in force, whoever set it.
  const Tensor& buffer() const { return buffer_; }

  /// All that another Accumulator's window could overwrite.
  struct Contents {
    Tensor value;
    Tensor own_buffer;
    bool uses_flat_buffers = false;
    std::unique_ptr<OrderedSum> ordered;
    Changes changes;
  };
  /// Replaces them, converting nothing, and returns what it had.
  Contents exchange(Contents other);

  /// Obeys the policy, which must stay where it is until `forget`, and converts the value for it.
  void follow(const char* op, SumPolicy& policy);
  /// Goes back to whoever spoke before the policy did. The value loses no precision.
  void forget(const SumPolicy& policy) noexcept;

  /// Call it when `set_data` may have changed the leaf's type, sizes or device.
  void on_new_data();
  /// Call it when the leaf dies. A node that retains its gradient may keep this object longer.
  void release() noexcept;

 private:
  friend class SumBatch;

  SumPolicy* policy() const { return speakers_.empty() ? nullptr : speakers_.back(); }
  bool rounds_to_nearest() const { return !policy() || policy()->rounds_to_nearest(type_); }
  void refresh_settings();
  const Tensor& choose_buffer(ScalarType type) const;
  void give_last_word(SumPolicy* speaker);
  void move_into(const Tensor& buffer);
  Tensor leaf() const { return Tensor(Ref<TensorBody>::share(leaf_)); }

  void catch_up() const {
    if (value_.defined()) impl(value_).catch_up();
  }

  void open_total();
  void show_preview();
  void hide_preview();
  void note_backward() {
    changes.added_at = leaf_->storage->version();
    changes.was_started |= !value_.defined();
  }

  Tensor new_memory() const;
  void start_with(Tensor first);
  Outcome start(const Tensor& term);
  Outcome add_to_value(const Tensor& term, SumBatch* batch);
  Outcome add_to_value(const Contribution& contribution);
  Outcome add_with_rounding(const Tensor& term);
  bool can_defer(const TensorImpl& term) const;
  void check_fits(const char* what, const Tensor& gradient) const;
  void join_capture();
  void report(Outcome outcome) const;

  Mutex mutex_;
  TensorImpl* leaf_;  // Null once it has died.
  Tensor value_;
  std::unique_ptr<OrderedSum> ordered_;
  Revision before_coalescing_;
  Revision once_coalesced_;

  // The settings in force, and what they come from.
  ScalarType type_;
  Tensor buffer_;
  std::optional<ScalarType> own_type_;
  Tensor own_buffer_;
  bool uses_flat_buffers_ = true;
  bool own_buffer_is_latest_ = false;    // It was set after every flat buffer.
  SmallVector<SumPolicy*, 2> speakers_;  // The latest is last. Null is `set_type`.
};

/// How often this thread has asked for a `grad()`, or cleared one. It may wrap around.
ACCRUE_THREAD_LOCAL inline std::uint32_t sums_accessed = 0;

// The graph layer defines these two.

/// Makes the sum if the tensor has none yet.
LeafSum& leaf_sum(const Tensor& tensor);
/// Makes the graphs that already use a leaf deliver gradients of this type.
void retype_accumulator(const TensorImpl& leaf, ScalarType type);

}  // namespace accrue::detail
