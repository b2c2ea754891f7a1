#include "bench/workloads/operands.h"

namespace worker {

std::shared_ptr<Operands> Operands::shared(const Arguments& arguments) {
  static std::weak_ptr<Operands> latest;
  std::shared_ptr<Operands> operands = latest.lock();
  if (!operands) latest = operands = std::make_shared<Operands>(arguments);
  return operands;
}

Operands::Operands(const Arguments& arguments)
    : layout(arguments),
      device_(arguments.text("device")),
      mapping_(kArena, layout.bytes()),
      on_host_(torch::from_blob(mapping_.data(), {layout.bytes()}, torch::kUInt8)),
      on_device_(on_host_.to(torch::Device(device_))) {}

std::byte* Operands::set(std::int64_t index) const {
  return static_cast<std::byte*>(on_device_.data_ptr()) + index * layout.set_bytes;
}

void Operands::upload() const {
  if (device_ == "cpu") return;
  on_device_.narrow(0, 0, layout.set_bytes).copy_(on_host_.narrow(0, 0, layout.set_bytes));
}

const std::byte* Operands::fetch() const {
  if (device_ != "cpu") {
    on_host_.narrow(0, 0, layout.set_bytes).copy_(on_device_.narrow(0, 0, layout.set_bytes));
  }
  return mapping_.data();
}

Tensor Operands::sum_of(const Pair& pair) const {
  return torch::from_blob(pair.sum, {pair.count}, options_of(layout.sum_type, device_));
}

Tensor Operands::term_of(const Pair& pair) const {
  return torch::from_blob(const_cast<void*>(pair.term), {pair.count}, {layout.stride},
                          options_of(layout.term_type, device_));
}

Job over_sets(const Arguments& arguments,
              const std::function<Step(const Operands&, std::byte* set)>& make,
              const std::function<void(const Operands&)>& before_check) {
  const std::shared_ptr<Operands> operands = Operands::shared(arguments);
  const std::int64_t sets = operands->layout.sets;
  std::vector<Step> steps(sets);
  for (std::int64_t i = 0; i < sets; ++i)
    steps[i] = make(*operands, operands->set(i * operands->layout.leap % sets));

  Job job{.step = steps[0], .check = [operands, before_check, first = steps[0]] {
            operands->upload();
            if (before_check) before_check(*operands);
            first();
            operands->fetch();
          }};
  if (sets > 1) {
    job.step = [steps = std::move(steps), next = std::size_t{0}]() mutable {
      steps[next]();
      if (++next == steps.size()) next = 0;
    };
    // This is the flush: it pushes out whatever the last contestant left.
    job.warm_up = (sets + 3) / 4;
  }
  return job;
}

Job tensor_adds(const Arguments& arguments) {
  return over_sets(arguments, [](const Operands& operands, std::byte* set) -> Step {
    std::vector<std::pair<Tensor, Tensor>> tensors;
    for (const Pair& pair : operands.layout.pairs(set)) {
      tensors.emplace_back(operands.sum_of(pair), operands.term_of(pair));
    }
    return [tensors] {
      for (const auto& [sum, term] : tensors) sum.add_(term);
    };
  });
}

}  // namespace worker
