#include "tests/streams/spread_graph.h"

#include <deque>
#include <random>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

constexpr int kStreamsPerDevice = 3;

/// A value of the CPU's run, which says what is a view of what.
struct Pattern {
  Sizes strides;
  bool aliases_first_operand;
};

class Spreader {
 public:
  Spreader(std::uint64_t seed, DeviceType type, int devices) : graph_(seed), random_(~seed) {
    for (int i = 0; i < devices; ++i) {
      const Device device = type == kCPU ? Device(kCPU) : Device(type, i);
      streams_.insert(streams_.end(), {default_stream(device), Stream(device), Stream(device)});
    }
    variable_list values = graph_.make_inputs(kCPU);
    for (const RandomGraph::Step& step : graph_.steps()) {
      variable_list operands;
      for (const std::size_t id : step.operands) operands.push_back(values[id]);
      const Tensor& result = values.emplace_back(step.apply(operands));
      patterns_.push_back({result.strides().vec(), result.is_alias_of(operands[0])});
    }
  }

  variable_list run() {
    std::deque<StreamGuard> callers;
    for (std::size_t i = 0; i < streams_.size(); i += kStreamsPerDevice) {
      callers.emplace_back(stream_on(streams_[i].device()));
    }
    variable_list inputs;
    for (std::size_t i = 0; i < graph_.make_inputs(kCPU).size(); ++i) {
      inputs.push_back(graph_.make_inputs(any_stream().device())[i]);
    }
    for (int pass = 0; pass < 2; ++pass) {
      const AtSource at_source(below(2) == 0);
      forward(inputs).backward();
      // As an optimizer would, the caller writes leaves and gradients at once.
      for (const Tensor& input : inputs) {
        input.detach().mul_(1);
        if (input.grad().defined()) input.grad().mul_(0.5);
      }
    }
    variable_list grads;
    for (const Tensor& input : inputs) {
      if (input.grad().defined()) grads.push_back(input.grad().to(kCPU).to_dense());
    }
    return grads;
  }

 private:
  /// The streams that have used the memory of `tensor` in this forward pass.
  struct Users {
    Tensor tensor;
    std::vector<Stream> streams;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  Stream any_stream() { return streams_[below(streams_.size())]; }
  Stream stream_on(Device device) {
    return streams_[std::max(device.index(), 0) * kStreamsPerDevice + below(kStreamsPerDevice)];
  }

  std::vector<Stream>& users_of(const Tensor& tensor) {
    for (Users& each : users_) {
      if (each.tensor.is_alias_of(tensor)) return each.streams;
    }
    return users_.emplace_back(Users{tensor.detach(), {current_stream(tensor.device())}}).streams;
  }

  /// Keeps the operands' memory safe either by record_stream or by joining back afterwards.
  Tensor run_on(Stream stream, const variable_list& operands, const std::function<Tensor()>& work) {
    const bool joins_back = below(2) == 0;
    for (const Tensor& operand : operands) {
      std::vector<Stream>& users = users_of(operand);
      for (const Stream user : users) stream.wait_stream(user);
      if (!joins_back) operand.record_stream(stream);
      users.push_back(stream);
    }
    const StreamGuard guard(stream);
    Tensor result = work();
    users_of(result);
    for (const Tensor& operand : operands) {
      if (joins_back) users_of(operand).front().wait_stream(stream);
    }
    return result;
  }

  Tensor move_to(Device device, const Tensor& value) {
    if (value.device() == device) return value;
    const StreamGuard receiver(stream_on(device));
    return run_on(stream_on(value.device()), {value}, [&] {
      // The second way makes the engine sum the gradient after its copy back.
      if (below(3) > 0) return value.to(device);
      Sizes twice = value.sizes().vec();
      twice.insert(twice.begin(), 2);
      return empty(twice, value.options().device(device)).copy_(value)[1].clone();
    });
  }

  Tensor forward(variable_list values) {
    for (const Tensor& input : values) users_of(input);
    for (std::size_t i = 0; i < patterns_.size(); ++i) {
      const RandomGraph::Step& step = graph_.steps()[i];
      const Pattern& pattern = patterns_[i];
      const bool stays = pattern.aliases_first_operand || below(2) == 0;
      const Stream stream = stays ? stream_on(values[step.operands[0]].device()) : any_stream();
      variable_list operands;
      for (const std::size_t id : step.operands) {
        operands.push_back(move_to(stream.device(), values[id]));
      }
      values.push_back(run_on(stream, operands, [&] {
        Tensor result = step.apply(operands);
        if (pattern.aliases_first_operand || result.strides() == pattern.strides) return result;
        // Moving an operand changed the layout, on which later views depend.
        return Tensor(
            empty_strided(result.sizes(), pattern.strides, result.options()).copy_(result));
      }));
    }
    users_.clear();
    for (const Stream stream : streams_) current_stream(stream.device()).wait_stream(stream);
    return values.back();
  }

  const RandomGraph graph_;
  std::mt19937_64 random_;
  std::vector<Stream> streams_;
  std::vector<Pattern> patterns_;
  std::deque<Users> users_;
};

}  // namespace

variable_list spread_gradients(std::uint64_t seed, DeviceType type, int devices) {
  return Spreader(seed, type, devices).run();
}

}  // namespace accrue::test
