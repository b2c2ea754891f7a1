// The suites. Each adds its cases for one device and thread count.
#pragma once

#include "bench/plan/goals.h"
#include "bench/plan/plan.h"

namespace cli::bench {

struct Planner {
  const Options& options;
  const Peers& peers;
  Toolchain& toolchain;
  const Device& device;
  int threads;
  std::string suite;
  Plan& plan;
  std::set<std::string>& left_out;  ///< As in make_plan.

  /// Adds a trial, named after the suite, the device, `what` and the threads.
  Trial& add(const std::string& what, const std::map<std::string, std::string>& arguments) const;
  /// Those that every job has.
  worker::Arguments device_arguments() const;

  /// Enters accrue and, if it is here and the device is the CPU, libtorch.
  void enter_both(Trial& trial) const;
  void enter_libtorch(Trial& trial, Entrant entrant) const;
  /// Enters one setting of PyTorch, if that is here.
  void enter_pytorch(Trial& trial, const std::string& precision, const std::string& mode) const;

  /// --size in elements of that type, or else `defaults`.
  std::vector<std::int64_t> sizes(const Types& types, const Strings& defaults) const;
};

void plan_add(const Planner& planner);
void plan_list(const Planner& planner);

void plan_engine(const Planner& planner);
void plan_precision(const Planner& planner);
void plan_node(const Planner& planner);
void plan_step(const Planner& planner);

void plan_networks(const Planner& planner);

void plan_transformer(const Planner& planner);
void plan_gpu(const Planner& planner);
/// Throws unless a transformer can be that wide.
void check_width(int width);

void plan_memory(const Planner& planner);
void plan_sim(const Planner& planner);
void plan_build(const Planner& planner);

}  // namespace cli::bench
