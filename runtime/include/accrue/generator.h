// Independent sources of random numbers.
#pragma once

#include <accrue/device.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace accrue {

class Tensor;

namespace detail {
struct GeneratorState;
}

/// A shared handle to a random number generator. An operation that is given one draws from it, and
/// leaves the default generator (which `manual_seed` seeds) unchanged. Unlike libtorch's, one
/// generator serves every device, and several threads may use it at once. Passing an undefined
/// Generator selects the default one.
class Generator {
 public:
  Generator() = default;
  /// A new generator. This is short for libtorch's `make_generator<CPUGeneratorImpl>(seed)`.
  explicit Generator(std::uint64_t seed);

  bool defined() const noexcept { return state_ != nullptr; }
  /// Reseeds the generator, which then gives the numbers that follow `manual_seed(seed)`.
  void set_current_seed(std::uint64_t seed) const;
  std::uint64_t current_seed() const;
  /// Reseeds the generator from the system's entropy, and returns the new seed.
  std::uint64_t seed() const;
  /// The generator's state, as a CPU tensor of 16 bytes that `set_state` takes.
  Tensor get_state() const;
  void set_state(const Tensor& state) const;
  /// An independent generator that starts from this one's current state.
  Generator clone() const;

  friend bool operator==(const Generator&, const Generator&) = default;

 private:
  friend struct detail::GeneratorState;
  std::shared_ptr<detail::GeneratorState> state_;
};

struct CPUGeneratorImpl;

template <class Kind>
Generator make_generator(std::uint64_t seed = 0) {
  static_assert(std::is_same_v<Kind, CPUGeneratorImpl>, "accrue has one kind of generator");
  return Generator(seed);
}

namespace detail {

/// An optional generator that `{}` does not convert to, since that means default TensorOptions.
struct GeneratorArgument : std::optional<Generator> {
  GeneratorArgument(std::nullopt_t) {}
  GeneratorArgument(const Generator& given) : std::optional<Generator>(given) {}
  GeneratorArgument(const std::optional<Generator>& given) : std::optional<Generator>(given) {}
};

}  // namespace detail
}  // namespace accrue
