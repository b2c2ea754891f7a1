// save, load and the archives. Each library reads what it wrote itself.
#include <accrue/serialize.h>

#include <sstream>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

#ifdef CONFORMANCE_LIBTORCH
using PlainValue = c10::IValue;
#else
using PlainValue = detail::SavedValue;
#endif

template <class Saved, class Target>
Target round_trip(const Saved& saved, Target target) {
  std::stringstream stream;
  torch::save(saved, stream);
  torch::load(target, stream);
  return target;
}

void saved_tensors() {
  for (const ScalarType type : kAllTypes) {
    scenario(name_of(type), [&] { OBSERVE(round_trip(sample({2, 3}, 0, type), Tensor())); });
  }
  OBSERVE(round_trip(sample({0, 2}), Tensor()));
  OBSERVE(round_trip(sample_leaf({}), Tensor()));
  OBSERVE(round_trip(sample_leaf({2}) * 2, Tensor()));
  OBSERVE(round_trip(sample_leaf({2}), sample({3, 1})));
  OBSERVE(round_trip(sample({2}, 1), sample_leaf({2})));
  scenario("another type", [] { round_trip(sample({2}, 0, kDouble), sample({2})); });
  OBSERVE(round_trip(std::vector{sample({1}), sample({2}, 1)}, std::vector{sample({3})}));
  scenario("strided", [] { note("value", round_trip(sample({2, 3}).t(), Tensor())); });
  scenario("undefined", [] { note("value", round_trip(Tensor(), Tensor())); });
  scenario("sparse", [] { note_values("value", round_trip(sparse_sample(), Tensor()), kFloat); });
  scenario("into a view", [] {
    const Tensor base = sample({4});
    const Tensor view = base.slice(0, 0, 2);
    round_trip(sample({2}, 1), view);
    note("both", std::vector{base, view});
  });
  scenario("twice", [] {
    const Tensor x = sample({2});
    const auto both = round_trip(std::vector{x, x}, std::vector<Tensor>());
    note("shared", both.at(0).is_alias_of(both.at(1)));
  });
}

std::string keys_of(serialize::InputArchive& archive) {
  std::string text;
  for (const std::string& key : archive.keys()) text += key + ' ';
  return text;
}

void archives() {
  serialize::OutputArchive out;
  serialize::OutputArchive inner(out.compilation_unit());
  const Tensor later = sample({2});
  out.write("z", later, true);
  out.write("epoch", PlainValue(std::int64_t{6}));
  out.write("epoch", PlainValue(std::int64_t{7}));
  out.write("inner", inner);
  out.write("a.b", PlainValue("text"));
  out("list", PlainValue(std::vector<std::int64_t>{1, 2}));
  inner.write("rate", PlainValue(0.5));
  later.add_(1);
  std::stringstream stream;
  out.save_to(stream);

  serialize::InputArchive in;
  serialize::InputArchive nested;
  PlainValue value;
  Tensor tensor;
  in.load_from(stream);
  note("keys", keys_of(in));
  OBSERVE(in.read("z", tensor), tensor);
  OBSERVE(in.read("z", value), value.toTensor());
  OBSERVE(in.read("epoch", value), value.toInt());
  OBSERVE(in.read("a.b", value), value.toStringRef());
  OBSERVE(in("list", value), value.toIntVector().at(1));
  OBSERVE(in.read("inner", nested), keys_of(nested));
  OBSERVE(nested.read("rate", value), value.toDouble());
  OBSERVE(in.try_read("epoch", tensor));
  OBSERVE(in.try_read("z", nested));
  OBSERVE(in.try_read("none", value));
  ATTEMPT(in.read("none", tensor));
  ATTEMPT(in.read("none", nested));
  ATTEMPT(in.load_from(stream));
}

/// A module whose tensors have these names, with a Linear and a Functional below it.
std::shared_ptr<nn::Module> saved_module(const std::vector<std::string>& names, std::int64_t size,
                                         int salt) {
  auto module = std::make_shared<nn::Module>();
  for (const std::string& name : names) module->register_parameter(name, sample({size}, salt));
  module->register_buffer("count", sample({}, salt, kLong));
  module->register_module("act", nn::Functional([](const Tensor& x) { return x; }));
  const auto layer =
      module->register_module("layer", nn::Linear(nn::LinearOptions(2, 1).bias(false)));
  layer->weight.set_data(sample({1, 2}, salt));
  return module;
}

void saved_modules() {
  const auto load_into = [](const std::shared_ptr<nn::Module>& target) {
    const std::vector<Tensor> handles = target->parameters();
    round_trip(saved_module({"a", "b"}, 2, 1), target);
    note("parameters", handles);
    note("buffers", target->buffers());
  };
  ATTEMPT(load_into(saved_module({"a", "b"}, 2, 0)));
  ATTEMPT(load_into(saved_module({"b"}, 2, 0)));
  ATTEMPT(load_into(saved_module({"a", "b"}, 0, 0)));
  scenario("another shape",
           [] { round_trip(saved_module({"a"}, 2, 1), saved_module({"a"}, 3, 0)); });
  scenario("a name is missing", [] {
    const auto target = saved_module({"a", "c"}, 2, 0);
    ATTEMPT(round_trip(saved_module({"a", "b"}, 2, 1), target));
    note("changed", !target->parameters()[0].equal(sample({2})));
  });
  scenario("keys", [] {
    std::stringstream stream;
    torch::save(saved_module({"b", "a"}, 1, 0), stream);
    serialize::InputArchive in;
    in.load_from(stream);
    note("value", keys_of(in));
  });
}

template <class Optimizer, class Options>
void resume(const Options& options) {
  const auto step = [](Optimizer& optimizer, const Tensor& w) {
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss = (w * w * w * w).sum();
      loss.backward();
      return loss;
    });
  };
  const Tensor w = sample_leaf({3}, 0, kDouble);
  Optimizer first({w}, options);
  step(first, w);
  const Tensor copy = w.detach().clone().requires_grad_();
  Optimizer second({copy}, Options(7));
  std::stringstream stream;
  torch::save(first, stream);
  torch::load(second, stream);
  step(second, copy);
  note("parameter", copy);
  note("rates",
       text_of(second.param_groups()[0].options().get_lr(), ' ', second.defaults().get_lr()));

  Optimizer larger({sample_leaf({3}), sample_leaf({3})}, options);
  ATTEMPT(torch::load(larger, stream));
}

void saved_optimizers() {
  ATTEMPT(resume<optim::SGD>(optim::SGDOptions(0.1).momentum(0.5).dampening(0.5)));
  ATTEMPT(resume<optim::Adam>(optim::AdamOptions(0.1).betas({0.5, 0.6}).amsgrad(true)));
  ATTEMPT(resume<optim::AdamW>(optim::AdamWOptions(0.1)));
  ATTEMPT(resume<optim::RMSprop>(optim::RMSpropOptions(0.1).momentum(0.5).centered(true)));
  ATTEMPT(resume<optim::Adagrad>(optim::AdagradOptions(0.1).lr_decay(0.5)));
  // libtorch cannot save it until its history is full.
  ATTEMPT(resume<optim::LBFGS>(optim::LBFGSOptions(0.5).max_iter(4).history_size(2)));
  scenario("state that the file lacks", [] {
    const Tensor w = sample_leaf({});
    optim::Adam adam({w});
    std::stringstream stream;
    torch::save(adam, stream);
    w.backward();
    adam.step();
    torch::load(adam, stream);
    note("entries", adam.state().size());
  });
}

}  // namespace

void observe_saving() {
  scenario("tensors", [] { saved_tensors(); });
  scenario("archives", [] { archives(); });
  scenario("modules", [] { saved_modules(); });
  scenario("optimizers", [] { saved_optimizers(); });
  scenario("format", [] {
    std::stringstream stream;
    torch::save(sample({}), stream);
    note("is a zip archive", stream.str().starts_with("PK"));
  });
}

}  // namespace accrue::test
