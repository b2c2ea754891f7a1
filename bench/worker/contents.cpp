#include "bench/worker/contents.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <sstream>

#include "bench/worker/random.h"

namespace worker {
namespace {

using accrue::ScalarType;

constexpr std::int64_t kPeriod = 8191;
/// Guards read as 2 to 33 in every type, so that adding one to another changes it.
constexpr std::byte kGuardByte{0x40};

struct Format {
  int digits;
  int max_exponent;

  explicit Format(ScalarType type)
      : digits(std::array{11, 8, 24, 53}[floating_index(type)]),
        max_exponent(std::array{15, 127, 127, 1023}[floating_index(type)]) {}

  /// To the nearest, with ties to even.
  double round(double value) const {
    if (!std::isfinite(value) || value == 0) return value;
    const int last_digit = std::max(std::ilogb(value), 1 - max_exponent) + 1 - digits;
    const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_digit)), last_digit);
    return std::ilogb(rounded) > max_exponent ? value * HUGE_VAL : rounded;
  }
};

double read_element(ScalarType type, const std::byte* array, std::int64_t index) {
  return with_type(type, [&]<class T>(T value) -> double {
    std::memcpy(&value, array + index * sizeof(T), sizeof(T));
    return value;
  });
}

/// NaN takes the forms that careless rounding turns into zero and into infinity, and the usual one.
void write_element(ScalarType type, std::byte* array, std::int64_t index, double value) {
  with_type(type, [&]<class T>(T) {
    std::byte* bytes = array + index * sizeof(T);
    const bool odd_nan = std::isnan(value) && index % 3 != 0;
    const auto element = static_cast<T>(odd_nan ? HUGE_VAL : value);
    std::memcpy(bytes, &element, sizeof(T));
    if (odd_nan) std::memset(bytes, 0xFF, index % 3 == 1 ? 1 : sizeof(T));
  });
}

/// A sum from 1 to 2 and a term from 1/2 to 1, each of either sign, or a special pair.
std::pair<double, double> draw(const Layout& layout, Values values, Random& random) {
  const auto ordinary = [&] {
    const double value = random.real();
    return value + std::copysign(1.0, value);
  };
  const double a = ordinary(), b = ordinary();
  if (values == Values::Ordinary) return {a, b / 2};
  // A term may be at the edge of its own type's range, or of the sum's.
  const Format s(layout.sum_type), t(random.below(2) == 0 ? layout.term_type : layout.sum_type);
  const auto below = [&](int limit) { return static_cast<int>(random.below(limit)); };
  const double tiny_a = std::ldexp(a, 1 - s.max_exponent - below(s.digits));
  const double tiny_b = std::ldexp(b, 1 - t.max_exponent - below(t.digits));
  switch (below(12)) {
    case 0: return {a, NAN};
    case 1: return {NAN, b};
    case 2: return {a, b * HUGE_VAL};
    case 3: return {a * HUGE_VAL, b};
    case 4: return {a * HUGE_VAL, b * HUGE_VAL};
    case 5: return {-0.0, b * 0};
    case 6: return {tiny_a, tiny_b};
    case 7: return {a * 0, tiny_b};
    case 8: return {tiny_a, b * 0};
    case 9: return {std::ldexp(a, s.max_exponent), std::ldexp(b, t.max_exponent)};
    case 10: return {std::ldexp(a, s.digits), std::copysign(1.0, b)};  // A tie.
    default: {
      const int exponent = below(2 * s.max_exponent) - s.max_exponent;
      return {std::ldexp(a, exponent), std::ldexp(b, exponent - below(s.digits))};
    }
  }
}

/// A sum that is narrower than double may be computed in float, and a term may be converted to the
/// sum's type first. Any NaN stands for any other, but a zero must have the right sign.
bool is_right(ScalarType type, double sum, double term, double found) {
  const Format own(type), wide(type == accrue::kFloat64 ? type : accrue::kFloat32);
  for (const double t : {term, wide.round(term), own.round(term), own.round(wide.round(term))}) {
    for (const double right : {own.round(sum + t), own.round(wide.round(sum + t))}) {
      if (std::isnan(right) && std::isnan(found)) return true;
      if (right == found && std::signbit(right) == std::signbit(found)) return true;
    }
  }
  return false;
}

/// Each tensor's sums start at another place in their period.
std::int64_t first_place(std::size_t tensor) { return static_cast<std::int64_t>(tensor) * 97; }

/// Cuts `count` elements that start at `first` in a period into runs that do not wrap around, and
/// calls visit(index, place in the period, length) for each.
template <class Visit>
void for_each_run(std::int64_t first, std::int64_t count, const Visit& visit) {
  for (std::int64_t i = 0, length = 0; i < count; i += length) {
    const std::int64_t place = (first + i) % kPeriod;
    length = std::min(count - i, kPeriod - place);
    visit(i, place, length);
  }
}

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

}  // namespace

Contents::Contents(const Layout& layout, Values values)
    : layout_(layout),
      sums_(kPeriod * layout.sum_size()),
      terms_(kPeriod * layout.term_size()),
      results_(sums_.size()) {
  Random random;
  for (std::int64_t i = 0; i < kPeriod; ++i) {
    const auto [sum, term] = draw(layout, values, random);
    write_element(layout.sum_type, sums_.data(), i, sum);
    write_element(layout.term_type, terms_.data(), i * layout.stride % kPeriod, term);
  }
  for (std::int64_t i = 0; i < kPeriod; ++i) {
    write_element(layout.sum_type, results_.data(), i,
                  read_element(layout.sum_type, sums_.data(), i) +
                      read_element(layout.term_type, terms_.data(), i * layout.stride % kPeriod));
  }
}

void Contents::fill(std::byte* first, std::int64_t sets) const {
  const auto copy = [](std::byte* to, const std::vector<std::byte>& period, std::int64_t size) {
    return [=, &period](std::int64_t i, std::int64_t place, std::int64_t length) {
      std::memcpy(to + i * size, &period[place * size], length * size);
    };
  };
  for (std::byte* set = first; set != first + sets * layout_.set_bytes; set += layout_.set_bytes) {
    for_each_guard(layout_, [&](std::int64_t begin, std::int64_t end) {
      std::fill(set + begin, set + end, kGuardByte);
    });
    for (std::size_t i = 0; i < layout_.counts.size(); ++i) {
      for_each_run(first_place(i), layout_.counts[i],
                   copy(set + layout_.sum_starts[i], sums_, layout_.sum_size()));
      for_each_run(first_place(i) * layout_.stride, layout_.term_extent(layout_.counts[i]),
                   copy(set + layout_.term_starts[i], terms_, layout_.term_size()));
    }
  }
}

std::string Contents::fault_in(const std::byte* set) {
  std::string fault;
  for_each_guard(layout_, [&](std::int64_t begin, std::int64_t end) {
    if (std::count(set + begin, set + end, kGuardByte) != end - begin) {
      fault = "it wrote outside its sums";
    }
  });
  const std::int64_t size = layout_.term_size();
  for (std::size_t i = 0; i < layout_.counts.size() && fault.empty(); ++i) {
    const std::byte* terms = set + layout_.term_starts[i];
    for_each_run(first_place(i) * layout_.stride, layout_.term_extent(layout_.counts[i]),
                 [&](std::int64_t at, std::int64_t place, std::int64_t length) {
                   if (std::memcmp(terms + at * size, &terms_[place * size], length * size) != 0)
                     fault = "it changed its terms";
                 });
    if (fault.empty()) fault = fault_in_sums(i, set + layout_.sum_starts[i]);
  }
  return fault;
}

std::string Contents::fault_in_sums(std::size_t tensor, const std::byte* sums) {
  const ScalarType type = layout_.sum_type;
  const std::int64_t size = layout_.sum_size(), count = layout_.counts[tensor];
  std::string fault;
  const auto check_run = [&](std::int64_t i, std::int64_t place, std::int64_t length) {
    if (std::memcmp(sums + i * size, &results_[place * size], length * size) == 0) return;
    for (const std::int64_t end = i + length; i < end && fault.empty(); ++i, ++place) {
      if (std::memcmp(sums + i * size, &results_[place * size], size) == 0) continue;
      const double sum = read_element(type, sums_.data(), place);
      const double term =
          read_element(layout_.term_type, terms_.data(), place * layout_.stride % kPeriod);
      const double found = read_element(type, sums, i);
      if (is_right(type, sum, term, found)) {
        std::memcpy(&results_[place * size], sums + i * size, size);  // The next period is quick.
        continue;
      }
      std::ostringstream text;
      text.precision(type == accrue::kFloat64 ? 17 : 9);
      text << "element " << i << " of " << count;
      if (layout_.counts.size() > 1) text << " in tensor " << tensor;
      const bool is_as_it_was = std::memcmp(sums + i * size, &sums_[place * size], size) == 0;
      text << (is_as_it_was ? " is still " : " is ") << found << ", but " << sum << " + " << term
           << " is " << Format(type).round(sum + term);
      fault = text.str();
    }
  };
  for_each_run(first_place(tensor), count, check_run);
  return fault;
}

}  // namespace worker
