// The runs that wrote the files in data/. Neither they nor the files may change.
#pragma once

#include <accrue/accrue.h>
#include <accrue/checkpoint.h>
#include <accrue/serialize.h>

namespace accrue::test {

struct FrozenRun : nn::Module {
  explicit FrozenRun(bool adam) : sparse(!adam) {
    register_parameter("tied", w);
    if (adam) {
      optimizer =
          std::make_unique<optim::Adam>(parameters(), optim::AdamOptions(0.25).amsgrad(true));
    } else {
      optimizer = std::make_unique<optim::SGD>(parameters(), optim::SGDOptions(0.25).momentum(0.5));
    }
  }

  /// The files were saved at 5. Micro-batch k gives `w`, and row 1 of `table`, the gradient k + 1.
  void advance_to(std::int64_t total) {
    for (; batch < total; ++batch) {
      const Tensor row = embedding(table, tensor({1}, kInt64), -1, false, sparse);
      seen += 1;
      if (accumulator.backward((w.to(kFloat32).sum() + row.sum()) * (batch + 1))) optimizer->step();
    }
  }

  TrainingState state() { return {this, optimizer.get(), &accumulator, {{"batch", batch}}}; }

  bool sparse;
  Tensor w = register_parameter("w", tensor({1, 2}, kBFloat16));
  Tensor table = register_parameter("table", zeros({2, 1}));
  Tensor unused = register_parameter("unused", ones({}, kFloat64));
  Tensor seen = register_buffer("seen", zeros({}, kInt64));
  std::unique_ptr<optim::Optimizer> optimizer;
  Accumulator accumulator{parameters(),
                          {.steps = 3,
                           .precision = sparse ? Precision::Float32 : Precision::Kahan,
                           .max_norm = 100,
                           .loss_scaling = LossScaling{.initial = 4, .growth_interval = 1}}};
  std::int64_t batch = 0;
};

/// For version 2: a split-invariant window, with every kind of use and rows that wait.
struct FrozenInvariantRun : nn::Module {
  /// The file was saved after one window of `add(1)`, `set_steps(3)`, and `add(33)` and `add(2)`.
  /// Each sample gives each row of the table the gradient (0.125, 0.25), and row 1 that 81 times.
  bool add(std::int64_t samples) {
    const Tensor ids = ones({samples}, kInt64);
    return accumulator.backward_sum(linear(embedding(table, ids), table, bias).sum(),
                                    static_cast<double>(samples));
  }

  TrainingState state() { return {this, nullptr, &accumulator}; }

  Tensor table =
      register_parameter("table", tensor({0.125, 0.25}).expand({80, 2}).clone().contiguous());
  Tensor bias = register_parameter("bias", zeros({80}));
  Accumulator accumulator{parameters(), {.split_invariant = true}};
};

/// For archive version 1: a module, each built-in optimizer, and every kind of value.
struct FrozenArchive {
  FrozenArchive() {
    module->register_parameter("tied", w);
    module->register_module("child", child);
    const auto add = [&]<class Kind>(Kind optimizer) {
      optimizers.push_back(std::make_unique<Kind>(std::move(optimizer)));
    };
    add(optim::SGD({w}, optim::SGDOptions(0.25).momentum(0.5)));
    add(optim::Adam({w}, optim::AdamOptions(0.25).betas({0.5, 0.75}).eps(0).amsgrad(true)));
    add(optim::AdamW({w}, optim::AdamWOptions(0.25).betas({0.5, 0.75}).eps(0).weight_decay(0)));
    add(optim::RMSprop({w}, optim::RMSpropOptions(0.25).alpha(0.75).eps(0).momentum(0.5)));
    add(optim::Adagrad({w}, optim::AdagradOptions(0.25).eps(0)));
    add(optim::LBFGS({v}, optim::LBFGSOptions(0.5).max_iter(2).max_eval(9)));
  }

  /// The file was saved after one call. The gradient of `w` is 2, and the loss of `v` its square.
  void step() {
    for (const auto& optimizer : optimizers) {
      optimizer->step([&] {
        module->zero_grad();
        Tensor loss = w.to(kFloat32).sum() * 2 + v.pow(2).sum();
        loss.backward();
        return loss;
      });
    }
  }

  void save(const std::string& path) const {
    serialize::OutputArchive out;
    out << module;
    for (std::size_t i = 0; i < optimizers.size(); ++i) {
      serialize::OutputArchive nested;
      out.write("optimizer" + std::to_string(i), nested << *optimizers[i]);
    }
    for (const auto& [key, value] : values) out.write(key, value);
    out.save_to(path);
  }

  void load(const std::string& path) {
    serialize::InputArchive in;
    in.load_from(path);
    in >> module;
    for (std::size_t i = 0; i < optimizers.size(); ++i) {
      serialize::InputArchive nested;
      in.read("optimizer" + std::to_string(i), nested);
      nested >> *optimizers[i];
    }
    for (const std::string& key : in.keys()) {
      if (key.starts_with("value ")) in.read(key, values[key]);
    }
  }

  std::shared_ptr<nn::Module> module = std::make_shared<nn::Module>();
  std::shared_ptr<nn::Module> child = std::make_shared<nn::Module>();
  Tensor w = module->register_parameter("w", tensor({4, 8}, kBFloat16));
  Tensor v = child->register_parameter("v", ones({1}, kFloat64));
  std::vector<std::unique_ptr<optim::Optimizer>> optimizers;
  /// Those of the file are in Archive.Version1OpensWithTheValuesThatWereSaved.
  std::map<std::string, detail::SavedValue> values;
};

}  // namespace accrue::test
