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

/// A shared handle to a sequence of random numbers. Operations that are given one leave the default
/// generator, which `manual_seed` sets, as it is. One generator serves every device, and several
/// threads may use it at once. An undefined one stands for the default generator.
class Generator {
 public:
  Generator() = default;
  /// Not in libtorch, where it is `make_generator<CPUGeneratorImpl>(seed)`.
  explicit Generator(std::uint64_t seed);

  bool defined() const noexcept { return state_ != nullptr; }
  /// Starts the sequence that `manual_seed(seed)` would.
  void set_current_seed(std::uint64_t seed) const;
  std::uint64_t current_seed() const;
  /// Starts from a seed that the system chooses, and returns it.
  std::uint64_t seed() const;
  /// The position in the sequence, as 16 bytes.
  Tensor get_state() const;
  void set_state(const Tensor& state) const;
  /// A generator that goes on from the same position, by itself.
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
