// Every workload, written once and compiled against both accrue and libtorch.
#include "bench/workloads.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>

#include "bench/library.h"
#include "bench/random.h"
#include "bench/stream_workloads.h"
#include "bench/vector_loop.h"

namespace bench {
namespace {

namespace nn = torch::nn;
using torch::Tensor;
using Arguments = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;

constexpr int64_t kTinySize = 16;
constexpr int64_t kSamplesPerStep = 256;

// The two libraries' own generators differ, so inputs come from this one.
class Inputs {
 public:
  void fill(const Tensor& tensor, double radius, double centre = 0) {
    std::generate_n(tensor.data_ptr<float>(), tensor.numel(), [&] {
      const double unit = static_cast<double>(scramble(++count_) >> 40) / (1 << 23) - 1;
      return static_cast<float>(centre + radius * unit);
    });
  }

  Tensor floats(torch::IntArrayRef sizes, double radius = 1, double centre = 0) {
    Tensor tensor = torch::empty(sizes);
    fill(tensor, radius, centre);
    return tensor;
  }

  Tensor indices(int64_t count, int64_t limit) {
    Tensor tensor = torch::empty({count}, torch::kInt64);
    std::generate_n(tensor.data_ptr<int64_t>(), count,
                    [&] { return static_cast<int64_t>(scramble(++count_) % limit); });
    return tensor;
  }

 private:
  uint64_t count_ = 0;
};

Job job(std::function<void()> step, std::function<Tensors()> results) {
  return {std::move(step), [results = std::move(results), kept = Tensors()]() mutable {
            kept = results();
            std::vector<std::span<const float>> spans;
            for (Tensor& tensor : kept) {
              tensor = tensor.contiguous();
              spans.emplace_back(tensor.data_ptr<float>(), tensor.numel());
            }
            return spans;
          }};
}

enum class Op { kAdd, kMul };
enum class Operand { kConstant, kLeaf };

// Arguments: nodes. With a leaf operand, every node also sends a gradient to that leaf.
template <Op op, Operand operand>
Job chain(const Arguments& arguments) {
  const int64_t nodes = arguments[0];
  Inputs inputs;
  const Tensor x = inputs.floats({kTinySize}).requires_grad_();
  // So near 1 that a product over the whole chain neither overflows nor becomes subnormal.
  const Tensor w = inputs.floats({kTinySize}, 1 / static_cast<double>(nodes), 1)
                       .requires_grad_(operand == Operand::kLeaf);
  const Tensor seed = inputs.floats({kTinySize});
  return job(
      [=] {
        Tensor y = x;
        for (int64_t i = 0; i < nodes; ++i) y = op == Op::kAdd ? y + w : y * w;
        y.backward(seed);
      },
      [=] {
        return w.requires_grad() ? Tensors{x.grad(), w.grad()} : Tensors{x.grad()};
      });
}

// Arguments: floats.
Job add_in_place(const Arguments& arguments) {
  Inputs inputs;
  const Tensor sum = inputs.floats({arguments[0]});
  const Tensor term = inputs.floats({arguments[0]});
  return job([=] { sum.add_(term); }, [=] { return Tensors{sum}; });
}

// The same sum without the library, on memory that the library allocated.
Job add_by_hand(const Arguments& arguments) {
  const int64_t count = arguments[0];
  Inputs inputs;
  const Tensor sum = inputs.floats({count});
  const Tensor term = inputs.floats({count});
  return job([to = sum.data_ptr<float>(), from = term.data_ptr<float>(), count,
              threads = torch::get_num_threads()] { vector_add(to, from, count, threads); },
             [sum, keep_alive = term] { return Tensors{sum}; });
}

// Arguments: the micro-batch size, then the width of each layer from input to output.
template <class Optimizer, bool kAccumulator = false>
Job mlp(const Arguments& arguments) {
  const int64_t micro_batch = arguments[0];
  Inputs inputs;
  std::vector<nn::Linear> layers;
  Tensors parameters;
  Tensors initial;
  for (size_t i = 2; i < arguments.size(); ++i) {
    layers.emplace_back(arguments[i - 1], arguments[i]);
    for (const Tensor& parameter : {layers.back()->weight, layers.back()->bias}) {
      inputs.fill(parameter, 1 / std::sqrt(static_cast<double>(arguments[i - 1])));
      parameters.push_back(parameter);
      initial.push_back(parameter.detach().clone());
    }
  }
  const Tensors images = inputs.floats({kSamplesPerStep, arguments[1]}).split(micro_batch);
  const Tensors labels = inputs.indices(kSamplesPerStep, arguments.back()).split(micro_batch);
  // Slow enough that timing ends before the batch is memorised and gradients become subnormal.
  const double rate = std::is_same_v<Optimizer, torch::optim::SGD> ? 1e-2 : 1e-5;
  const auto optimizer = std::make_shared<Optimizer>(parameters, rate);
  std::function<void(const Tensor&, double)> backward = [](const Tensor& loss, double samples) {
    (loss * (samples / kSamplesPerStep)).backward();
  };
#ifndef BENCH_LIBTORCH
  if (kAccumulator) {
    const torch::AccumulatorOptions options{.steps = static_cast<int64_t>(images.size())};
    backward = [accumulator = std::make_shared<torch::Accumulator>(parameters, options)](
                   const Tensor& loss, double samples) { accumulator->backward(loss, samples); };
  }
#endif

  return job(
      [=]() mutable {
        optimizer->zero_grad();
        for (size_t i = 0; i < images.size(); ++i) {
          Tensor y = layers[0](images[i]);
          for (size_t layer = 1; layer < layers.size(); ++layer) y = layers[layer](torch::relu(y));
          backward(nn::functional::cross_entropy(y, labels[i]),
                   static_cast<double>(labels[i].numel()));
        }
        optimizer->step();
      },
      [=] {
        Tensors results;
        for (size_t i = 0; i < parameters.size(); ++i) {
          results.push_back(parameters[i].grad());
          // The update alone: beside the weights themselves, a wrong one would not show.
          results.push_back(parameters[i].detach() - initial[i]);
        }
        return results;
      });
}

// Arguments: rows, columns, micro-batches, tokens in each.
Job embedding(const Arguments& arguments) {
  Inputs inputs;
  nn::Embedding table(arguments[0], arguments[1]);
  inputs.fill(table->weight, 1);
  const Tensors tokens =
      inputs.indices(arguments[2] * arguments[3], arguments[0]).split(arguments[3]);
  const Tensor target = inputs.floats({arguments[3], arguments[1]});
  return job(
      [=]() mutable {
        table->zero_grad();
        for (const Tensor& batch : tokens) torch::mse_loss(table(batch), target).backward();
      },
      [=] { return Tensors{table->weight.grad()}; });
}

#ifndef BENCH_LIBTORCH
// {mode, micro-batches}: the mean of noisy bfloat16 gradients, by Precision number mode - 1, or in
// float64 for mode 5.
Job precision(const Arguments& arguments) {
  const bool exact = arguments[0] == 5;
  const Tensor w =
      torch::zeros({4096}, exact ? torch::kFloat64 : torch::kBFloat16).requires_grad_();
  const auto mode = static_cast<torch::Precision>((arguments[0] - 1) % 4);
  return job(
      [w, mode, steps = arguments[1]] {
        Inputs inputs;
        torch::Accumulator accumulator({w}, {.steps = steps, .precision = mode});
        const Tensor signal = inputs.floats(w.sizes());
        for (int64_t i = 0; i < steps; ++i) {
          const Tensor term = (signal + inputs.floats(w.sizes())).to(torch::kBFloat16);
          accumulator.backward((w * term).sum());
        }
      },
      [w] { return Tensors{w.grad().to(torch::kFloat32)}; });
}
#endif

struct Family {
  const char* name;
  size_t fewest_arguments;
  Job (*make)(const Arguments&);
};

constexpr Family kFamilies[] = {
    {"add_chain", 1, chain<Op::kAdd, Operand::kConstant>},
    {"mul_chain", 1, chain<Op::kMul, Operand::kConstant>},
    {"add_leaf_chain", 1, chain<Op::kAdd, Operand::kLeaf>},
    {"mul_leaf_chain", 1, chain<Op::kMul, Operand::kLeaf>},
    {"add_", 1, add_in_place},
    {"add_by_hand", 1, add_by_hand},
    {"mlp", 3, mlp<torch::optim::SGD>},
    {"mlp_adamw", 3, mlp<torch::optim::AdamW>},
    {"embedding", 4, embedding},
#ifndef BENCH_LIBTORCH
    {"mlp_accumulator", 3, mlp<torch::optim::SGD, true>},
    {"precision", 2, precision},
    {"fan_in", 2, fan_in},
    {"checked_operations", 1, checked_operations},
    {"located_operations", 1, located_operations},
#endif
};

}  // namespace

Job make_job(const char* family, const Arguments& arguments) {
  const std::string name = family;
  for (const Family& known : kFamilies) {
    if (name != known.name) continue;
    if (arguments.size() < known.fewest_arguments) {
      throw std::invalid_argument(name + " needs " + std::to_string(known.fewest_arguments) +
                                  " arguments");
    }
    return known.make(arguments);
  }
  throw std::invalid_argument("there is no workload called " + name);
}

void set_threads(int threads) { torch::set_num_threads(threads); }

const char* library_description() {
#ifdef BENCH_LIBTORCH
  return at::hasMKL() ? TORCH_VERSION " with MKL" : TORCH_VERSION " without MKL";
#else
  return accrue::cpu_target_name();
#endif
}

}  // namespace bench
