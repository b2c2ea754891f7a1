// An optimizer's state, and the step that all optimizers share.
#pragma once

#include <accrue/kernels.h>
#include <accrue/optim.h>

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/optim/master_copy.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// A group's options in the kernels' terms.
struct UpdateRule {
  Op kernel;            ///< Sgd or Adam; it says which of the settings count.
  std::size_t buffers;  ///< How many of each parameter's buffers are in use.
  kernels::SgdStep sgd;
  kernels::AdamStep adam;
};

/// All that an optimizer remembers of one parameter.
struct ParameterState {
  Tensor parameter;
  /// SGD's velocity, or Adam's two moments and the maximum of the second. Never half precision.
  std::array<Tensor, 3> buffers;
  std::shared_ptr<MasterCopy> master;
  std::int64_t steps = 0;  ///< How many gradients the buffers have taken in.

  // Where the parameter was last met, to find those listed twice.
  std::uint64_t scan = 0;
  std::size_t group = 0;
};

class Stepper {
 public:
  using Groups = std::span<const optim::OptimizerParamGroup>;
  /// Checks options, and translates them.
  using ReadRule = UpdateRule (*)(const char* op, const optim::OptimizerOptions& options);

  static Stepper& of(optim::Optimizer& optimizer) { return *optimizer.stepper_; }

  /// Says which optimizer this is, and checks its options. A user's own optimizer has no rule.
  void set_rule(const char* op, ReadRule read_rule, const optim::Optimizer& optimizer);
  std::string_view name() const { return op_; }
  ReadRule rule_reader() const { return read_rule_; }
  /// One for each parameter that the last `check` saw, however often it is listed.
  std::span<ParameterState* const> states() const { return listed_; }

  /// Checks the groups' parameters and options.
  void check(Groups groups);
  /// The same where the last group has just been added.
  void check_last(Groups groups);
  Tensor step(const optim::Optimizer& optimizer, const optim::Optimizer::LossClosure& closure);

 private:
  struct Update {
    ParameterState* state;
    Tensor gradient;
  };

  void check_group(Groups groups, std::size_t group);
  void prepare(Update& update);
  void apply(std::span<const Update> batch);

  const char* op_ = "Optimizer";
  ReadRule read_rule_ = nullptr;
  std::unordered_map<const TensorImpl*, ParameterState> states_;
  std::uint64_t scans_ = 0;

  // Filled anew in each step, and kept so that a warm step allocates nothing.
  std::vector<UpdateRule> rules_;
  std::vector<ParameterState*> listed_;
  std::vector<Update> updates_;
  std::vector<Operand> operands_;
};

}  // namespace accrue::detail
