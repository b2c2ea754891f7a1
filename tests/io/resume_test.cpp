// Each optimizer goes on bit for bit from a checkpoint, and from what save wrote.
#include <accrue/serialize.h>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using OptimizerPtr = std::unique_ptr<optim::Optimizer>;

struct OptimizerRecipe {
  const char* name;
  /// With `plain`, it has other options than those of the saved run.
  OptimizerPtr (*make)(const std::vector<Tensor>& parameters, bool plain);
};

template <class Kind, class Options>
OptimizerPtr make_with(const std::vector<Tensor>& parameters, bool plain, const Options& options) {
  return std::make_unique<Kind>(parameters, plain ? Options(9) : options);
}

const OptimizerRecipe kOptimizerRecipes[] = {
    {"SGD",
     [](const auto& listed, bool plain) {
       return make_with<optim::SGD>(listed, plain,
                                    optim::SGDOptions(0.1).momentum(0.5).dampening(0.5));
     }},
    {"Adam",
     [](const auto& listed, bool plain) {
       return make_with<optim::Adam>(listed, plain, optim::AdamOptions(0.1).amsgrad(true));
     }},
    {"RMSprop",
     [](const auto& listed, bool plain) {
       return make_with<optim::RMSprop>(listed, plain,
                                        optim::RMSpropOptions().centered(true).momentum(0.5));
     }},
    {"Adagrad",
     [](const auto& listed, bool plain) {
       return make_with<optim::Adagrad>(listed, plain, optim::AdagradOptions(0.1).lr_decay(0.5));
     }},
    {"LBFGS",
     [](const auto& listed, bool plain) {
       return make_with<optim::LBFGS>(
           listed, plain,
           optim::LBFGSOptions().max_iter(2).max_eval(9).history_size(2).line_search_fn(
               "strong_wolfe"));
     }},
};

struct ResumedRun {
  ResumedRun(const OptimizerRecipe& recipe, bool plain, Device device) {
    const TensorOptions on_device(device);
    model->register_parameter("unused", ones({2}, on_device));
    half = model->register_parameter("half", randn({3}, on_device.dtype(kBFloat16)));
    transposed = model->register_parameter("transposed", randn({3, 2}, on_device).t().detach());
    model->register_parameter("tied", half);
    optimizer = recipe.make(model->parameters(), plain);
  }

  /// Returns the parameters' bits.
  std::string train(int steps) {
    for (int i = 0; i < steps; ++i) {
      optimizer->step([&] {
        optimizer->zero_grad();
        Tensor loss = (transposed * half).sin().sum() + transposed.pow(4).sum();
        loss.backward();
        return loss;
      });
    }
    return bits(half) + bits(transposed);
  }

  std::shared_ptr<nn::Module> model = std::make_shared<nn::Module>();
  Tensor half, transposed;
  OptimizerPtr optimizer;
};

class ResumedOptimizer : public DeviceTest {
 protected:
  Scratch scratch_;
  std::string path_ = scratch_ / "file";
};

TEST_F(ResumedOptimizer, GoesOnBitForBit) {
  for (const OptimizerRecipe& recipe : kOptimizerRecipes) {
    for (const int before : {0, 2}) {
      SCOPED_TRACE(testing::Message() << recipe.name << " after " << before);
      ResumedRun run(recipe, false, device());
      run.train(before);
      save_checkpoint(path_, {run.model.get(), run.optimizer.get()});
      save(run.model, scratch_ / "model");
      save(*run.optimizer, scratch_ / "optimizer");
      const std::string expected = run.train(2);

      ResumedRun from_checkpoint(recipe, true, device());
      load_checkpoint(path_, {from_checkpoint.model.get(), from_checkpoint.optimizer.get()});
      EXPECT_EQ(from_checkpoint.train(2), expected);

      ResumedRun from_archives(recipe, true, device());
      load(*from_archives.optimizer, scratch_ / "optimizer");
      load(from_archives.model, scratch_ / "model");
      EXPECT_EQ(from_archives.train(2), expected);

      // A run that has gone further forgets what it has learnt since.
      load(run.model, scratch_ / "model");
      load(*run.optimizer, scratch_ / "optimizer");
      EXPECT_EQ(run.train(2), expected);
    }
  }
}

TEST_F(ResumedOptimizer, StateGoesToTheParametersDevice) {
  for (const OptimizerRecipe& recipe : kOptimizerRecipes) {
    ResumedRun on_cpu(recipe, false, kCPU);
    on_cpu.train(1);
    ResumedRun run(recipe, true, device());
    save(on_cpu.model, path_);
    load(run.model, path_, device());
    save(*on_cpu.optimizer, path_);
    load(*run.optimizer, path_);
    on_cpu.train(1);
    run.train(1);
    EXPECT_THAT(run.transposed, IsCloseTo(on_cpu.transposed, 1e-2)) << recipe.name;
  }
}

TEST_F(ResumedOptimizer, AFileThatDoesNotFitChangesNothing) {
  const Tensor first = leaf({1});
  const Tensor second = leaf({1, 2});
  optim::Adam saved({first, second}, 0.5);
  (first + second).sum().backward();
  saved.step();
  save(saved, path_);

  optim::Adam other_shape({first, leaf({1, 2, 3})}, 2);
  EXPECT_ERROR(load(other_shape, path_), path_, "[2]", "[3]");
  EXPECT_EQ(other_shape.param_groups()[0].options().get_lr(), 2);
  EXPECT_TRUE(other_shape.state().empty());
  optim::Adam fewer({first});
  EXPECT_ERROR(load(fewer, path_), path_, "groups of [2]", "groups of [1]");
  optim::AdamW other_kind({first, second});
  EXPECT_ERROR(load(other_kind, path_), "\"Adam\"", "AdamW");
  save(first, path_);
  EXPECT_ERROR(load(saved, path_), path_, "no name of an optimizer");
}

}  // namespace
}  // namespace accrue::test
