// What programs do with optimizers between steps: their state, their groups, and schedulers.
#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

void step_on_sines(optim::Optimizer& optimizer, int steps = 1) {
  for (int i = 0; i < steps; ++i) {
    optimizer.zero_grad();
    for (const auto& group : optimizer.param_groups()) {
      for (const Tensor& each : group.params()) each.sin().sum().backward();
    }
    optimizer.step();
  }
}

template <class State>
State& state_of(optim::Optimizer& optimizer, const Tensor& parameter) {
  return static_cast<State&>(*optimizer.state().at(parameter.unsafeGetTensorImpl()));
}

template <class Optimizer, class State, class Options>
void prune_rows(const Options& options) {
  const Tensor old = sample_leaf({3, 2});
  Optimizer optimizer({old}, options);
  note("entries", optimizer.state().size());
  step_on_sines(optimizer, 2);
  auto state = std::make_unique<State>(state_of<State>(optimizer, old));
  note("equal", *state == state_of<State>(optimizer, old));
  note("step", state->step());
  note("moments", std::vector{state->exp_avg(), state->exp_avg_sq(), state->max_exp_avg_sq()});

  const auto kept = [](const Tensor& all) {
    return all.detach().index_select(0, torch::tensor({2, 0}));
  };
  state->exp_avg(kept(state->exp_avg())).exp_avg_sq(kept(state->exp_avg_sq()));
  if (options.amsgrad()) state->max_exp_avg_sq(kept(state->max_exp_avg_sq()));
  const Tensor fresh = kept(old).requires_grad_();
  optimizer.state().erase(old.unsafeGetTensorImpl());
  optimizer.state()[fresh.unsafeGetTensorImpl()] = std::move(state);
  optimizer.param_groups()[0].params()[0] = fresh;
  step_on_sines(optimizer);
  note("pruned", fresh);

  state_of<State>(optimizer, fresh).step(40).exp_avg().zero_();
  step_on_sines(optimizer);
  note("edited", fresh);
  optimizer.state().clear();
  step_on_sines(optimizer);
  note("restarted", fresh);
}

void other_entries() {
  const Tensor w = sample_leaf({2});
  optim::SGD plain({w}, 0.1);
  step_on_sines(plain);
  note("entries of plain SGD", plain.state().size());

  optim::SGD sgd({w}, optim::SGDOptions(0.1).momentum(0.5).dampening(0.5));
  auto given = std::make_unique<optim::SGDParamState>();
  given->momentum_buffer(sample({2}, 1));
  sgd.state()[w.unsafeGetTensorImpl()] = std::move(given);
  step_on_sines(sgd);
  note("given velocity", state_of<optim::SGDParamState>(sgd, w).momentum_buffer());
  sgd.state().clear();
  step_on_sines(sgd);
  note("new velocity", state_of<optim::SGDParamState>(sgd, w).momentum_buffer());

  optim::RMSprop rmsprop({w}, optim::RMSpropOptions().centered(true));
  step_on_sines(rmsprop, 2);
  const auto& means = state_of<optim::RMSpropParamState>(rmsprop, w);
  note("RMSprop", std::vector{means.square_avg(), means.momentum_buffer(), means.grad_avg()});
  note("step", means.step());

  optim::Adagrad adagrad({w}, optim::AdagradOptions().initial_accumulator_value(3).lr_decay(1));
  note("Adagrad", state_of<optim::AdagradParamState>(adagrad, w).step(5).sum());
  step_on_sines(adagrad);
  note("parameter", w);
}

void groups_and_options() {
  OBSERVE(optim::AdamOptions(1) == optim::AdamOptions(1));
  OBSERVE(optim::AdamOptions() == optim::AdamOptions().betas({0.9, 0.5}));
  OBSERVE(optim::LBFGSOptions() == optim::LBFGSOptions().line_search_fn("strong_wolfe"));
  scenario("old interface", [] {
    optim::SGD sgd({sample_leaf({1})}, 1);
    sgd.add_param_group(std::vector{sample_leaf({2})});
    sgd.add_parameters({sample_leaf({3})});
    note("size", sgd.size());
    note("parameters", sgd.parameters());
  });
  scenario("a group's default option", [] {
    optim::Adam adam({sample_leaf({})}, optim::AdamOptions().weight_decay(1));
    adam.add_param_group(
        {{sample_leaf({})},
         std::make_unique<optim::AdamOptions>(optim::AdamOptions().weight_decay(0))});
    note("value",
         static_cast<optim::AdamOptions&>(adam.param_groups()[1].options()).weight_decay());
  });
  scenario("Adagrad's groups", [] {
    const Tensor w = sample_leaf({});
    std::vector<optim::OptimizerParamGroup> groups;
    groups.emplace_back(std::vector{w}, std::make_unique<optim::AdagradOptions>(
                                            optim::AdagradOptions().initial_accumulator_value(3)));
    optim::Adagrad adagrad(groups);
    note("sum", state_of<optim::AdagradParamState>(adagrad, w).sum().item<double>());
    adagrad.add_param_group(std::vector{sample_leaf({})});
    scenario("added", [&] { step_on_sines(adagrad); });
  });
}

struct Warmup : optim::LRScheduler {
  Warmup(optim::Optimizer& optimizer, std::size_t rates) : LRScheduler(optimizer), count(rates) {}
  std::vector<double> get_lrs() override {
    std::vector<double> rates = get_current_lrs();
    rates[0] += step_count_;
    rates.resize(count);
    return rates;
  }
  std::size_t count;
};

optim::SGD with_two_rates() {
  optim::SGD sgd({sample_leaf({})}, 1);
  sgd.add_param_group({{sample_leaf({})}, std::make_unique<optim::SGDOptions>(8)});
  return sgd;
}

void note_rates(const optim::Optimizer& optimizer) {
  for (const auto& group : optimizer.param_groups()) note("rate", group.options().get_lr());
}

template <class Scheduler, class... Args>
void schedule(Args... args) {
  optim::SGD sgd = with_two_rates();
  Scheduler scheduler(sgd, args...);
  for (int i = 0; i < 7; ++i) {
    scheduler.step();
    note_rates(sgd);
  }
}

using Plateau = optim::ReduceLROnPlateauScheduler;

template <class... Args>
void plateau(const Args&... args) {
  optim::SGD sgd = with_two_rates();
  Plateau scheduler(sgd, args...);
  for (const float metric :
       {4.0F, 3.9F, 3.0F, 3.2F, 5.0F, 5.1F, 2.9F, 2.0F, 6.0F, 6.0F, 6.0F, 6.0F}) {
    scheduler.step(metric);
    note_rates(sgd);
  }
}

void schedulers() {
  ATTEMPT(schedule<optim::StepLR>(2U, 0.5));
  ATTEMPT(schedule<optim::StepLR>(1U));
  ATTEMPT(schedule<Warmup>(2U));
  ATTEMPT(schedule<Warmup>(1U));
  ATTEMPT(plateau());
  ATTEMPT(plateau(Plateau::min, 0.5F, 1));
  ATTEMPT(plateau(Plateau::min, 0.5F, 0, 0.2, Plateau::rel, 2));
  ATTEMPT(plateau(Plateau::min, 0.5F, 0, 0.2, Plateau::abs, 0, std::vector{0.3F, 0.0F}, 0.1));
  ATTEMPT(plateau(Plateau::max, 0.5F, 0, 0.2));
  scenario("absolute rise", [] { plateau(Plateau::max, 0.5F, 0, 0.2, Plateau::abs); });
  ATTEMPT(plateau(Plateau::min, 1.0F));
  ATTEMPT(plateau(Plateau::min, 0.5F, 0, 0.2, Plateau::abs, 0, std::vector{0.3F}));
  scenario("rising negative metric", [] {
    optim::SGD sgd = with_two_rates();
    Plateau scheduler(sgd, Plateau::max, 0.5F, 0);
    for (const float metric : {-3.0F, -2.0F}) scheduler.step(metric);
    note("value", sgd.param_groups()[0].options().get_lr());
  });
}

}  // namespace

void observe_optimizer_state() {
  using optim::Adam, optim::AdamOptions, optim::AdamParamState;
  using optim::AdamW, optim::AdamWOptions, optim::AdamWParamState;
  ATTEMPT(prune_rows<Adam, AdamParamState>(AdamOptions(0.1)));
  ATTEMPT(prune_rows<AdamW, AdamWParamState>(AdamWOptions(0.1).amsgrad(true)));
  ATTEMPT(other_entries());
  groups_and_options();
  scenario("schedulers", [] { schedulers(); });
}

}  // namespace accrue::test
