// Chooses among accrue's jobs, and runs them on the worker's device.
#include <sstream>

#include "bench/own/entry.h"
#include "bench/own/own.h"

namespace worker {
namespace {

using namespace accrue;

std::unique_ptr<sim::Machine> machine_for(Device device) {
  if (device.type() != kSim) return nullptr;
  return std::make_unique<sim::Machine>(sim::Options{.devices = std::max(device.index() + 1, 2)});
}

Job through_accumulator(const Arguments& arguments) {
  const std::int64_t batch = arguments.number("batch");
  return mlp_step(arguments, [&](const Tensors& parameters) -> Backward {
    const AccumulatorOptions options{.steps = (Mlp::kSamples + batch - 1) / batch};
    return [accumulator = std::make_shared<Accumulator>(parameters, options)](
               const Tensor& loss, double samples) { accumulator->backward(loss, samples); };
  });
}

Job unfused_products(const Arguments& arguments) {
  const Products products(arguments);
  return products.job([step = products.through_backward().step] {
    autograd::set_accumulate_at_source(false);
    step();
    autograd::set_accumulate_at_source(true);
  });
}

Job make_own_job(const Arguments& arguments, const Place& place) {
  const std::string& family = arguments.text("family");
  if (family.starts_with("accumulate")) return accrue_kernel(arguments, place);
  if (family == "kernel") return library_kernel(arguments, place);
  if (family == "copy") return plain_copy(arguments, place);
  if (family == "bare loop") return bare_loop(arguments);
  if (family == "unfused products") return unfused_products(arguments);
  if (family == "accumulator") return through_accumulator(arguments);
  if (family == "precision") return precision_window(arguments);
  if (family == "transformer") return transformer_job(arguments);
  if (family == "gpu") return gpu_step_job(arguments, place);
  if (family == "cross-stream") return across_streams(arguments, place);
  if (family == "cross-device") return across_devices(arguments, place);
  if (family == "fan-in") return fan_in(arguments);
  if (family == "checker") return checked_operations(arguments);
  return make_common_job(arguments);
}

}  // namespace

bool is_simulated(Device device) {
  return device.type() == kSim || device_properties(device).name.starts_with("Stand-in");
}

Place::Place(Device device)
    : machine_(machine_for(device)),
      stream_(device.is_cpu() ? Stream() : Stream(device)),
      guard_(stream_) {
  if (device.is_cuda()) cuda_services().select(device.index());
}

Job Place::adapt(Job job) const {
  if (device().is_cpu()) return job;
  job.simulated = is_simulated(device());
  job.stopwatch = [this](const Step& work) { return cuda_services().time(stream_.handle(), work); };
  if (!machine_) job.profile = [](const char* name) { cuda_services().profile(name); };
  job.check = [this, check = std::move(job.check)] {
    check();
    synchronize(device());
    if (!machine_) return cuda_services().raise_last_error();
    for (const sim::Race& race : machine_->races()) {
      std::ostringstream text;
      text << race;
      throw Error(text.str());
    }
  };
  return job;
}

int serve_accrue(const std::string& device, int threads) {
  set_num_threads(threads);
  std::optional<Place> place;  // Made on request, so that a failure is an answer.
  return serve({cpu_target_name(),
                [&](const Arguments& arguments) {
                  if (!place) place.emplace(device);
                  return place->adapt(make_own_job(arguments, *place));
                },
                list_kernels});
}

}  // namespace worker
