// A generator that says that it is on a CUDA device, and draws from a CPU one.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <c10/util/hash.h>

#include <cstring>

namespace accrue_torch {

/// Whenever a device's default generator is given the state that the CPU's has, the two become one.
/// So a seed gives the numbers that it gives on the CPU, and either can still be seeded alone.
class Generator final : public c10::GeneratorImpl {
 public:
  Generator(c10::Device device, bool is_default)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::CUDA)),
        is_default_(is_default),
        cpu_(is_default ? at::detail::getDefaultCPUGenerator() : at::detail::createCPUGenerator()) {
  }

  const at::Generator& cpu() const { return cpu_; }

  void set_current_seed(std::uint64_t seed) override { set_philox({seed, 0}); }
  void set_offset(std::uint64_t offset) override { set_philox({current_seed(), offset}); }
  std::uint64_t get_offset() const override { return philox_.offset; }
  std::uint64_t current_seed() const override {
    return philox_.offset == 0 ? cpu_.current_seed() : philox_.seed;
  }

  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return current_seed();
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return cpu_.get_state().getIntrusivePtr();
  }

  /// It also takes the state that a real GPU has saved.
  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    if (state.numel() == sizeof(Philox)) {
      Philox given;
      std::memcpy(&given, state.data(), sizeof given);
      return set_philox(given);
    }
    at::Generator restored = at::detail::createCPUGenerator();
    restored.unsafeGetGeneratorImpl()->set_state(state);
    draw_from(restored, {});
  }

 private:
  /// The state of CUDA's generator. Here, each offset starts a sequence of its own.
  struct Philox {
    std::uint64_t seed;
    std::uint64_t offset;
  };

  void set_philox(Philox state) {
    const std::uint64_t jump = state.offset == 0 ? 0 : c10::twang_mix64(state.offset);
    draw_from(at::detail::createCPUGenerator(state.seed + jump), state);
  }

  void draw_from(const at::Generator& source, Philox state) {
    const at::Generator& shared = at::detail::getDefaultCPUGenerator();
    const at::Tensor ours = source.get_state(), theirs = shared.get_state();
    const bool is_same = std::memcmp(ours.data_ptr(), theirs.data_ptr(), ours.nbytes()) == 0;
    cpu_ = is_default_ && is_same ? shared : source;
    philox_ = state;
  }

  GeneratorImpl* clone_impl() const override {
    auto* copy = new Generator(device_, /*is_default=*/false);
    copy->draw_from(cpu_.clone(), philox_);
    return copy;
  }

  bool is_default_;
  at::Generator cpu_;
  Philox philox_{};
};

}  // namespace accrue_torch
