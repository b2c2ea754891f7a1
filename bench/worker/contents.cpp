// Values repeat with a prime period, so that filling and checking run at the speed of memory.
#include "bench/worker/contents.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "bench/worker/random.h"

namespace worker {
namespace {

constexpr std::int64_t kPeriod = 8191;
constexpr std::byte kGuardByte{0xA5};

double read_element(accrue::ScalarType type, const std::byte* array, std::int64_t index) {
  return with_type(type, [&]<class T>(T value) -> double {
    std::memcpy(&value, array + index * sizeof(T), sizeof(T));
    return value;
  });
}

/// An endless run of values of one type. Each tensor starts at another place in it.
class Pattern {
 public:
  template <class Value>
  Pattern(accrue::ScalarType type, const Value& value)
      : type_(type), size_(static_cast<std::int64_t>(elementSize(type))), bytes_(kPeriod * size_) {
    with_type(type, [&]<class T>(T) {
      for (std::int64_t i = 0; i < kPeriod; ++i) {
        const auto element = static_cast<T>(value(i));
        std::memcpy(&bytes_[i * size_], &element, sizeof(T));
      }
    });
  }

  double at(std::size_t tensor, std::int64_t index) const {
    return read_element(type_, bytes_.data(), place(tensor, index));
  }

  void write(std::size_t tensor, std::byte* array, std::int64_t count) const {
    for (std::int64_t i = 0, n = 0; i < count; i += n) {
      n = std::min(count - i, kPeriod - place(tensor, i));
      std::memcpy(array + i * size_, &bytes_[place(tensor, i) * size_], n * size_);
    }
  }

  bool matches(std::size_t tensor, const std::byte* array, std::int64_t count) const {
    for (std::int64_t i = 0, n = 0; i < count; i += n) {
      n = std::min(count - i, kPeriod - place(tensor, i));
      if (std::memcmp(array + i * size_, &bytes_[place(tensor, i) * size_], n * size_) != 0) {
        return false;
      }
    }
    return true;
  }

 private:
  static std::int64_t place(std::size_t tensor, std::int64_t index) {
    return (static_cast<std::int64_t>(tensor) * 97 + index) % kPeriod;
  }

  accrue::ScalarType type_;
  std::int64_t size_;
  std::vector<std::byte> bytes_;
};

/// Sums of either sign from 1 to 2, and terms from 1/2 to 1.
struct Patterns {
  explicit Patterns(const Layout& layout)
      : sums(layout.sum_type, [&](std::int64_t) { return away_from_zero(); }),
        terms(layout.term_type, [&](std::int64_t) { return away_from_zero() / 2; }) {}

  double away_from_zero() {
    const double value = random.real();
    return value + std::copysign(1.0, value);
  }

  Random random;
  Pattern sums;
  Pattern terms;
};

/// Calls visit(begin, end) for the bytes of each gap between the operands.
template <class Visit>
void for_each_guard(const Layout& layout, const Visit& visit) {
  std::int64_t end = 0;
  for (std::size_t i = 0; i < layout.counts.size(); ++i) {
    visit(end, layout.sum_starts[i]);
    end = layout.sum_starts[i] + layout.counts[i] * layout.sum_size();
  }
  for (std::size_t i = 0; i < layout.counts.size(); ++i) {
    visit(end, layout.term_starts[i]);
    end = layout.term_starts[i] + layout.term_extent(layout.counts[i]) * layout.term_size();
  }
  visit(end, layout.set_bytes);
}

/// Half the gap between that type's numbers around `value`.
double rounding_error(accrue::ScalarType type, double value) {
  const int bits = type == accrue::kFloat16    ? 11
                   : type == accrue::kBFloat16 ? 8
                   : type == accrue::kFloat32  ? 24
                                               : 53;
  return value == 0 ? 0 : std::ldexp(1, std::ilogb(value) - bits);
}

void verify_each_sum(const Layout& layout, const Patterns& patterns, std::size_t tensor,
                     const std::byte* sums) {
  const bool narrows = rounding_error(layout.term_type, 1) < rounding_error(layout.sum_type, 1);
  for (std::int64_t i = 0; i < layout.counts[tensor]; ++i) {
    const double sum = patterns.sums.at(tensor, i);
    const double term = patterns.terms.at(tensor, i * layout.stride);
    const double found = read_element(layout.sum_type, sums, i);
    const double allowed =
        rounding_error(layout.sum_type, std::max(std::abs(sum + term), std::abs(found))) +
        (narrows ? rounding_error(layout.sum_type, term) : 0);
    if (std::isfinite(found) && std::abs(found - (sum + term)) <= allowed) continue;
    std::ostringstream text;
    text.precision(layout.sum_type == accrue::kFloat64 ? 17 : 9);
    text << "element " << i << " of " << layout.counts[tensor];
    if (layout.counts.size() > 1) text << " in tensor " << tensor;
    text << " is " << found << ", but " << sum << " + " << term << " is " << sum + term;
    throw std::runtime_error(text.str());
  }
}

}  // namespace

void fill_operands(const Layout& layout, std::byte* first, std::int64_t sets) {
  const Patterns patterns(layout);
  for (std::byte* set = first; set != first + sets * layout.set_bytes; set += layout.set_bytes) {
    for_each_guard(layout, [&](std::int64_t begin, std::int64_t end) {
      std::fill(set + begin, set + end, kGuardByte);
    });
    for (std::size_t i = 0; i < layout.counts.size(); ++i) {
      patterns.sums.write(i, set + layout.sum_starts[i], layout.counts[i]);
      patterns.terms.write(i, set + layout.term_starts[i], layout.term_extent(layout.counts[i]));
    }
  }
}

void verify_operands(const Layout& layout, const std::byte* set) {
  const Patterns patterns(layout);
  const Pattern nearest(layout.sum_type, [&](std::int64_t i) {
    return patterns.sums.at(0, i) + patterns.terms.at(0, i);
  });
  for_each_guard(layout, [&](std::int64_t begin, std::int64_t end) {
    if (std::count(set + begin, set + end, kGuardByte) != end - begin) {
      throw std::runtime_error("it wrote outside its sums");
    }
  });
  for (std::size_t i = 0; i < layout.counts.size(); ++i) {
    const std::int64_t count = layout.counts[i];
    if (!patterns.terms.matches(i, set + layout.term_starts[i], layout.term_extent(count))) {
      throw std::runtime_error("it changed its terms");
    }
    const std::byte* sums = set + layout.sum_starts[i];
    if (layout.stride != 1 || !nearest.matches(i, sums, count)) {
      verify_each_sum(layout, patterns, i, sums);
    }
  }
}

}  // namespace worker
