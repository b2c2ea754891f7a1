// The step that the built-in optimizers share, and what it keeps beside Optimizer::state().
#pragma once

#include <accrue/kernels.h>
#include <accrue/optim/optimizer.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <typeinfo>
#include <unordered_map>
#include <vector>

#include "runtime/optim/master_copy.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// What an optimizer keeps of one parameter, apart from its entry in `state()`.
struct ParameterSlot {
  /// Held while it is listed or has an entry, so that no other tensor can get its key.
  Tensor parameter;
  std::shared_ptr<MasterCopy> master;
  /// SGD's count of steps, which checkpoints hold but SGDParamState does not.
  std::int64_t velocity_steps = 0;

  // Where the parameter was last met, to find those listed twice.
  std::uint64_t scan = 0;
  std::size_t group = 0;
};

/// The members of an entry of `state()`, whatever its class.
struct Moments {
  std::int64_t* steps;  ///< How many gradients the buffers have taken in.
  /// Of the parameter's sizes, and never half precision. Null beyond those that the class has.
  std::array<Tensor*, 3> buffers;
};

/// What a step needs to know of a group's options.
struct UpdateRule {
  enum class Sparse { Refused, Rows, MadeDense };

  std::array<bool, 3> uses = {};  ///< Which buffers are in use. If any is, the first is.
  double initial = 0;             ///< What new buffers hold.
  Sparse sparse = Sparse::Refused;
  /// Sgd or Adam, which says which of the settings count, or none for a composed update.
  std::optional<Op> kernel;
  kernels::SgdStep sgd = {};
  kernels::AdamStep adam = {};
};

struct Update {
  ParameterSlot* slot;
  Tensor gradient;
  Moments state;
};

/// What tells one built-in optimizer from another. An optimizer of the user's has none.
struct OptimizerKind {
  const char* name;
  /// Checks options, and translates them.
  UpdateRule (*read_rule)(const char* op, const optim::OptimizerOptions& options);
  MakeState make_state;
  /// Checks the entry's class. Null for L-BFGS, whose one entry serves all the parameters.
  Moments (*moments)(const char* op, ParameterSlot& slot, optim::OptimizerParamState& state);
  /// How many buffers, from the first, exist once a step has been counted.
  std::size_t required = 1;
  /// Updates one parameter with ordinary operations, after its step has been counted.
  void (*compose)(const optim::OptimizerOptions& options, const Update& update) = nullptr;
  /// Stepper::conform for L-BFGS.
  void (*conform)(const char* op, std::span<ParameterSlot* const> slots,
                  optim::OptimizerParamState& state) = nullptr;
};

class Stepper {
 public:
  static Stepper& of(const optim::Optimizer& optimizer) { return *optimizer.stepper_; }

  /// Says which optimizer this is, and checks its options.
  void set_kind(const OptimizerKind& kind, const optim::Optimizer& optimizer);
  const OptimizerKind* kind() const { return kind_; }
  const char* name() const { return kind_ ? kind_->name : "Optimizer"; }
  /// One for each parameter that the last `check` saw, however often it is listed.
  std::span<ParameterSlot* const> slots() const { return listed_; }

  /// Checks the groups' parameters and options.
  void check(const optim::Optimizer& optimizer);
  /// The same for a group that is about to be added.
  void check_added(const optim::Optimizer& optimizer, const optim::OptimizerParamGroup& added);
  /// Checks an entry, and brings its tensors to the parameter's device and to the type of the sums.
  void conform(const char* op, ParameterSlot& slot, optim::OptimizerParamState& state) const;
  /// The same for the parameter's own entry, which first gets the buffers that its rule uses.
  Moments start(optim::Optimizer& optimizer, ParameterSlot& slot) const;

  Tensor step(optim::Optimizer& optimizer, const optim::Optimizer::LossClosure& closure);

 private:
  void check_group(const optim::OptimizerParamGroup& own, std::size_t group, std::size_t& count);
  void prepare(optim::Optimizer& optimizer, Update& update) const;
  void apply(std::span<const Update> batch);
  void apply_fused();
  void release() noexcept;

  const OptimizerKind* kind_ = nullptr;
  std::unordered_map<void*, ParameterSlot> slots_;
  std::uint64_t scans_ = 0;

  // Filled anew in each step, and kept so that a warm step allocates nothing.
  std::vector<UpdateRule> rules_;
  std::vector<ParameterSlot*> listed_;
  std::vector<Update> updates_;
  std::vector<Operand> operands_;
};

/// The parameter's entry in `state()`, or null.
optim::OptimizerParamState* find_state(const optim::Optimizer& optimizer, const Tensor& parameter);
/// Replaces that entry, or erases it if `state` is null.
void set_state(optim::Optimizer& optimizer, const Tensor& parameter,
               std::unique_ptr<optim::OptimizerParamState> state);

/// Checks that a step can write the parameter, and tells any open window that one is about to.
void begin_update(const char* op, const Tensor& parameter);

[[noreturn]] void fail_class(const char* op, const char* holder, const std::type_info& found,
                             const std::type_info& wanted);

/// `any` as a `Class`. `holder` says, for the error, who has it.
template <class Class, class Base>
Class& checked_cast(const char* op, const char* holder, Base& any) {
  if (typeid(any) != typeid(Class) && !dynamic_cast<Class*>(&any)) {
    fail_class(op, holder, typeid(any), typeid(Class));
  }
  return static_cast<Class&>(any);
}
template <class Options>
const Options& options_as(const char* op, const optim::OptimizerOptions& options) {
  return checked_cast<const Options>(op, "a parameter group", options);
}
template <class State>
State& state_as(const char* op, optim::OptimizerParamState& state) {
  return checked_cast<State>(op, "an entry of state()", state);
}

}  // namespace accrue::detail
