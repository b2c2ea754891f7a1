// How fast the bytes of an accumulation can be moved at all.
#include <cstring>

#include "bench/own/entry.h"
#include "bench/own/own.h"

namespace worker {
namespace {

constexpr std::int64_t kLine = 64;

/// Calls run(begin, end) on each thread's part of [0, count), cut at multiples of `unit`. Work that
/// would not repay a second thread stays on this one.
template <class Run>
void share_out(std::int64_t count, std::int64_t unit, std::int64_t bytes, int threads,
               const Run& run) {
  constexpr std::int64_t kWorthSharing = 256 << 10;
  if (threads == 1 || bytes < kWorthSharing) return run(0, count);
  const std::int64_t part = (count / unit + threads) / threads * unit;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) schedule(static)
#endif
  for (std::int64_t begin = 0; begin < count; begin += part) {
    run(begin, std::min(begin + part, count));
  }
}

using Word = std::uint32_t;

/// Each of `kSums` vectors gains the total of `kTerms`, but only in the bits of `mask`. With a mask
/// of 0, which the compiler cannot know, the values stay fit for the other contestants.
template <class Vector, int kSums, int kTerms, int kAhead>
[[gnu::always_inline]] inline void mix(std::byte* sums, const std::byte* terms,
                                       std::int64_t sum_bytes, Word mask) {
#pragma GCC unroll 4
  for (const std::byte* end = sums + sum_bytes; sums != end;) {
    Vector total{};
    Vector next;
    for (int i = 0; i < kTerms; ++i, terms += sizeof next) {
      if (kAhead != 0) __builtin_prefetch(terms + kAhead);
      std::memcpy(&next, terms, sizeof next);
      total += next;
    }
    total &= mask;
    for (int i = 0; i < kSums; ++i, sums += sizeof next) {
      if (kAhead != 0) __builtin_prefetch(sums + kAhead);
      std::memcpy(&next, sums, sizeof next);
      next += total;
      std::memcpy(sums, &next, sizeof next);
    }
  }
}

using Mixer = void (*)(std::byte* sums, const std::byte* terms, std::int64_t sum_bytes, Word mask);

template <int kSums, int kTerms, int kAhead>
struct Mixers {
  using Words4 = Word __attribute__((vector_size(16)));
  static void narrow(std::byte* sums, const std::byte* terms, std::int64_t bytes, Word mask) {
    mix<Words4, kSums, kTerms, kAhead>(sums, terms, bytes, mask);
  }
#ifdef __x86_64__
  using Words8 = Word __attribute__((vector_size(32)));
  using Words16 = Word __attribute__((vector_size(64)));
  [[gnu::target("avx2")]] static void avx2(std::byte* sums, const std::byte* terms,
                                           std::int64_t bytes, Word mask) {
    mix<Words8, kSums, kTerms, kAhead>(sums, terms, bytes, mask);
  }
  [[gnu::target("avx512f")]] static void avx512(std::byte* sums, const std::byte* terms,
                                                std::int64_t bytes, Word mask) {
    mix<Words16, kSums, kTerms, kAhead>(sums, terms, bytes, mask);
  }
#endif

  static Mixer widest() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return avx512;
    if (__builtin_cpu_supports("avx2")) return avx2;
#endif
    return narrow;
  }
};

template <int kAhead>
Mixer mixer_for(const Layout& layout) {
  switch (4 * layout.sum_size() / layout.term_size()) {
    case 1: return Mixers<1, 4, kAhead>::widest();
    case 2: return Mixers<1, 2, kAhead>::widest();
    case 4: return Mixers<1, 1, kAhead>::widest();
    case 8: return Mixers<2, 1, kAhead>::widest();
    default: return Mixers<4, 1, kAhead>::widest();
  }
}

Word total_of(const std::byte* data, std::int64_t bytes) {
  Word total = 0;
  for (std::int64_t i = 0; i < bytes; i += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, data + i, sizeof word);
    total += word;
  }
  return total;
}

}  // namespace

Job bare_loop(const Arguments& arguments) {
  // Whole cache lines of both types.
  constexpr std::int64_t kUnit = kLine / 2;
  const std::shared_ptr<Operands> operands = Operands::shared(arguments);
  const Layout& layout = operands->layout;
  const std::int64_t count = layout.total_count / kUnit * kUnit;
  if (count < layout.total_count - layout.total_count / 100) {
    throw Skipped("it moves only whole cache lines");
  }
  const std::int64_t sums = layout.sum_starts[0], terms = layout.term_starts[0] / kLine * kLine;
  const std::int64_t sum_size = layout.sum_size(), term_size = layout.term_size();
  // Prefetching gains beyond the caches, and loses inside them.
  const bool far = layout.bytes() >= 16 << 20;
  const auto step_on = [=, mixer = far ? mixer_for<2048>(layout) : mixer_for<0>(layout),
                        threads = accrue::get_num_threads()](std::byte* set, Word mask) -> Step {
    return [=] {
      share_out(count, kUnit, count * (sum_size + term_size), threads,
                [&](std::int64_t begin, std::int64_t end) {
                  mixer(set + sums + begin * sum_size, set + terms + begin * term_size,
                        (end - begin) * sum_size, mask);
                });
    };
  };
  Job job = over_sets(arguments, [&](const Operands&, std::byte* set) { return step_on(set, 0); });
  job.check = [=] {
    std::byte* set = operands->set(0);
    const auto uses = static_cast<Word>(std::max<std::int64_t>(sum_size / term_size, 1));
    const Word expected =
        total_of(set + sums, count * sum_size) + uses * total_of(set + terms, count * term_size);
    step_on(set, ~Word{0})();
    require(total_of(set + sums, count * sum_size) == expected, "it did not move every byte");
  };
  return job;
}

Job plain_copy(const Arguments& arguments, const Place& place) {
  const std::shared_ptr<Operands> operands = Operands::shared(arguments);
  const Layout& layout = operands->layout;
  const std::int64_t bytes = layout.total_count * (layout.sum_size() + layout.term_size()) / 2;
  const std::int64_t to = layout.sum_starts[0];
  const std::int64_t aligned =
      (to + bytes + kLine + layout.alignment - 1) / layout.alignment * layout.alignment;
  const std::int64_t from = std::min(aligned, layout.set_bytes - bytes);
  const auto step_on = [=, stream = place.stream(), threads = accrue::get_num_threads()](
                           const Operands&, std::byte* set) -> Step {
    if (stream.device().is_cuda()) {
      return [=] { cuda_services().copy(set + to, set + from, bytes, stream.handle()); };
    }
    return [=] {
      share_out(bytes, kLine, 2 * bytes, threads, [&](std::int64_t begin, std::int64_t end) {
        std::memcpy(set + to + begin, set + from + begin, end - begin);
      });
    };
  };
  Job job = over_sets(arguments, step_on);
  job.check = [=] {
    operands->upload();
    step_on(*operands, operands->set(0))();
    const std::byte* set = operands->fetch();
    require(std::memcmp(set + to, set + from, bytes) == 0, "the copy differs from its source");
  };
  return job;
}

}  // namespace worker
