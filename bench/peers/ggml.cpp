// The worker for ggml, which takes the MLP's step through ggml-opt: ggml-worker THREADS
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml-opt.h>

#include <memory>

#include "bench/worker/mlp.h"

namespace worker {
namespace {

using Context = std::unique_ptr<ggml_context, decltype(&ggml_free)>;

Context new_context() {
  const std::size_t size =
      GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + 4 * ggml_graph_overhead();
  return {ggml_init({size, nullptr, /*no_alloc=*/true}), ggml_free};
}

/// Its accelerators, such as a BLAS, and then the CPU, on which the scheduler falls back.
std::vector<ggml_backend_t> open_backends(int threads) {
  std::vector<ggml_backend_t> backends;
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_ACCEL, GGML_BACKEND_DEVICE_TYPE_CPU}) {
    ggml_backend_dev_t device = ggml_backend_dev_by_type(type);
    if (device == nullptr) continue;
    backends.push_back(ggml_backend_dev_init(device, nullptr));
    const auto set_threads =
        reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads"));
    if (set_threads) set_threads(backends.back(), threads);
  }
  require(!backends.empty(), "ggml has no back end for the CPU");
  return backends;
}

class Trainer {
 public:
  Trainer(const Arguments& arguments, std::vector<ggml_backend_t>& backends) : mlp_(arguments) {
    if (mlp_.adamw) throw Skipped("it hides the gradients that the check of AdamW needs");
    if (Mlp::kSamples % mlp_.micro_batch != 0) throw Skipped("its micro-batches have one size");
    ggml_tensor* input =
        ggml_new_tensor_2d(lasting_.get(), GGML_TYPE_F32, mlp_.widths[0], mlp_.micro_batch);
    ggml_tensor* y = input;
    for (std::size_t i = 1; i < mlp_.widths.size(); ++i) {
      ggml_tensor* weight = new_parameter(mlp_.widths[i - 1], mlp_.widths[i]);
      ggml_tensor* bias = new_parameter(mlp_.widths[i], 1);
      if (i > 1) y = ggml_relu(graph_.get(), y);
      y = ggml_add(graph_.get(), ggml_mul_mat(graph_.get(), weight, y), bias);
    }
    buffer_ = ggml_backend_alloc_ctx_tensors(lasting_.get(), backends.back());
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      ggml_backend_tensor_set(parameters_[i], mlp_.parameters[i].data(), 0,
                              ggml_nbytes(parameters_[i]));
    }
    one_hot_.resize(Mlp::kSamples * mlp_.widths.back());
    for (std::int64_t i = 0; i < Mlp::kSamples; ++i)
      one_hot_[i * mlp_.widths.back() + mlp_.labels[i]] = 1;

    scheduler_ =
        ggml_backend_sched_new(backends.data(), nullptr, static_cast<int>(backends.size()),
                               GGML_DEFAULT_GRAPH_SIZE, /*parallel=*/false, /*op_offload=*/true);
    rates_.sgd = {static_cast<float>(mlp_.rate), 0};
    ggml_opt_params settings =
        ggml_opt_default_params(scheduler_, GGML_OPT_LOSS_TYPE_CROSS_ENTROPY);
    settings.ctx_compute = graph_.get();
    settings.inputs = input;
    settings.outputs = y;
    settings.opt_period = static_cast<std::int32_t>(Mlp::kSamples / mlp_.micro_batch);
    settings.get_opt_pars = ggml_opt_get_constant_optimizer_params;
    settings.get_opt_pars_ud = &rates_;
    settings.optimizer = GGML_OPT_OPTIMIZER_TYPE_SGD;
    optimizer_ = ggml_opt_init(settings);
  }
  Trainer(const Trainer&) = delete;
  ~Trainer() {
    ggml_opt_free(optimizer_);
    ggml_backend_sched_free(scheduler_);
    ggml_backend_buffer_free(buffer_);
  }

  void step() {
    for (std::int64_t at = 0; at < Mlp::kSamples; at += mlp_.micro_batch) {
      ggml_opt_alloc(optimizer_, /*backward=*/true);
      ggml_tensor *input = ggml_opt_inputs(optimizer_), *labels = ggml_opt_labels(optimizer_);
      ggml_backend_tensor_set(input, &mlp_.images[at * input->ne[0]], 0, ggml_nbytes(input));
      ggml_backend_tensor_set(labels, &one_hot_[at * labels->ne[0]], 0, ggml_nbytes(labels));
      ggml_opt_eval(optimizer_, nullptr);
    }
  }

  /// It keeps no gradient of a single batch, but SGD's update shows each one.
  void check() {
    step();
    Mlp::Arrays gradients = values();
    step();
    const Mlp::Arrays updated = values();
    for (std::size_t p = 0; p < updated.size(); ++p) {
      for (std::size_t i = 0; i < updated[p].size(); ++i) {
        gradients[p][i] = static_cast<float>((gradients[p][i] - updated[p][i]) / mlp_.rate);
      }
    }
    mlp_.verify(gradients, updated);
  }

 private:
  ggml_tensor* new_parameter(std::int64_t columns, std::int64_t rows) {
    parameters_.push_back(ggml_new_tensor_2d(lasting_.get(), GGML_TYPE_F32, columns, rows));
    ggml_set_param(parameters_.back());
    return parameters_.back();
  }

  Mlp::Arrays values() const {
    Mlp::Arrays arrays = mlp_.parameters;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      ggml_backend_tensor_get(parameters_[i], arrays[i].data(), 0, ggml_nbytes(parameters_[i]));
    }
    return arrays;
  }

  Mlp mlp_;
  Context lasting_ = new_context();
  Context graph_ = new_context();
  std::vector<ggml_tensor*> parameters_;
  std::vector<float> one_hot_;
  ggml_opt_optimizer_params rates_ = ggml_opt_get_default_optimizer_params(nullptr);
  ggml_backend_buffer_t buffer_;
  ggml_backend_sched_t scheduler_;
  ggml_opt_context_t optimizer_;
};

}  // namespace
}  // namespace worker

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  std::vector<ggml_backend_t> backends = worker::open_backends(std::atoi(argv[1]));
  const std::string version = ggml_version() + std::string(backends.size() > 1 ? " with BLAS" : "");
  return worker::serve({version, [&](const worker::Arguments& arguments) -> worker::Job {
                          const auto trainer =
                              std::make_shared<worker::Trainer>(arguments, backends);
                          return {[trainer] { trainer->step(); }, [trainer] { trainer->check(); }};
                        }});
}
