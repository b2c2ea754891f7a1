// Seeded sequences of allocations. Whatever the pattern, the cache stays within its limit, living
// tensors never share bytes, and queued work finds the values that it expects.
#include <map>
#include <random>

#include "tests/streams/schedules.h"

namespace {

/// Makes and frees tensors, and checks the cache after each.
class Workload {
 public:
  Workload(Device device, std::uint32_t seed) : device_(device), random_(seed) {
    empty_cache(device);
    reset_peak_memory(device);
  }

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  /// From 4 bytes to 16 MiB, with every order of magnitude as likely.
  std::int64_t any_size() { return 4 + below(std::int64_t{4} << below(23)); }
  std::size_t living() const { return living_.size(); }

  /// Marks a few elements, spread over the tensor, with a number that no other tensor has.
  void make(std::int64_t bytes, Stream stream) {
    const StreamGuard guard(stream);
    const Tensor whole = empty({bytes / 4}, device_);
    const auto begin = reinterpret_cast<std::uintptr_t>(whole.data_ptr());
    EXPECT_EQ(begin % 256, 0U);
    for (const Living& other : living_) {
      EXPECT_TRUE(begin >= other.end || begin + whole.nbytes() <= other.begin);
    }
    const Tensor marks = whole.slice(0, 0, {}, 1 + whole.numel() / 8).fill_(++made_);
    living_.push_back({marks, made_, stream, begin, begin + whole.nbytes()});
    const MemoryStats now = memory_stats(device_);
    excess_ = std::max(excess_, now.reserved - 2 * now.peak);
  }

  /// Reads the marks on `reader`, and frees the tensor while that work is still queued.
  void free(std::size_t index, std::optional<Stream> reader = {}) {
    const Living tensor = living_[index];
    living_.erase(living_.begin() + index);
    const StreamGuard guard(reader.value_or(tensor.home));
    if (reader) {
      reader->wait_stream(tensor.home);
      tensor.marks.record_stream(*reader);
    }
    Tensor& wrong = wrong_[current_stream(device_).id()];
    if (!wrong.defined()) wrong = zeros({}, dtype(kInt64).device(device_));
    wrong.add_(tensor.marks.ne(tensor.mark).sum());
  }

  void finish() {
    while (!living_.empty()) free(0);
    synchronize(device_);
    for (const auto& [stream, wrong] : wrong_) EXPECT_EQ(wrong.item<std::int64_t>(), 0);
    wrong_.clear();
    EXPECT_LE(excess_, 64 << 20);
    empty_cache(device_);
    EXPECT_EQ(memory_stats(device_).reserved, 0);
  }

 private:
  struct Living {
    Tensor marks;
    int mark;
    Stream home;
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  Device device_;
  std::mt19937 random_;
  std::vector<Living> living_;
  std::map<int, Tensor> wrong_;  // For each stream, how many marks it found changed.
  int made_ = 0;
  std::int64_t excess_ = 0;
};

class CacheLimit : public ScheduleTest {
 protected:
  /// On `sim`, the seeds take in schedules that keep up with the host and ones that never do.
  static void holds_for(const std::function<void(Workload&)>& pattern, int seeds = 3) {
    for (int seed = 0; seed < (type() == kSim ? seeds : 1); ++seed) {
      SCOPED_TRACE(seed);
      std::optional<sim::Machine> machine;
      if (type() == kSim) {
        machine.emplace(sim::Options{.seed = static_cast<std::uint64_t>(seed),
                                     .reuse_at_once = seed % 3 == 2,
                                     .locations = false});
      }
      Workload work(device(), seed);
      pattern(work);
      work.finish();
      EXPECT_TRUE(!machine || machine->races().empty()) << machine->races().front();
    }
  }

  static std::int64_t square(Workload& work) {
    const std::int64_t side = 1 + work.below(1000);
    return 16 * side * side;
  }
  static Stream main() { return default_stream(device()); }
};

TEST_F(CacheLimit, RandomSizesOnOneStream) {
  holds_for([](Workload& work) {
    for (int i = 0; i < 150; ++i) {
      work.make(square(work), main());
      work.free(0);
    }
  });
}

TEST_F(CacheLimit, ANewStreamForEachTensor) {
  holds_for([](Workload& work) {
    for (int i = 0; i < 150; ++i) {
      work.make(square(work), Stream(device()));
      work.free(0);
    }
  });
}

TEST_F(CacheLimit, EachTensorKeptForAnotherStream) {
  holds_for([](Workload& work) {
    const Stream reader(device());
    for (int i = 0; i < 100; ++i) {
      work.make(square(work), main());
      work.free(0, reader);
    }
  });
}

TEST_F(CacheLimit, GrowingSizesWithSomethingKeptAfterEach) {
  for (const std::int64_t kept : {1000, 1 << 20}) {
    holds_for(
        [&](Workload& work) {
          for (std::int64_t i = 1; i <= 24; ++i) {
            work.make(i << 21, main());
            work.free(work.living() - 1);
            work.make(kept, main());
          }
        },
        1);
  }
}

TEST_F(CacheLimit, GrowingSegmentsThatAreSplitAndOfWhichOnePartIsKept) {
  holds_for(
      [](Workload& work) {
        for (std::int64_t round = 0; round < 16; ++round) {
          const std::int64_t part = (4 + round) << 18;
          work.make(16 * part, main());
          work.free(round);
          for (int i = 0; i < 16; ++i) work.make(part, main());
          for (int left = 16; left > 1; --left) work.free(round + work.below(left));
        }
      },
      1);
}

TEST_F(CacheLimit, SmallTensorsOnManyStreamsOfWhichAFewAreKept) {
  holds_for(
      [](Workload& work) {
        for (int i = 0; i < 40; ++i) {
          const Stream stream(device());
          for (int k = 0; k < 12; ++k) work.make(k % 4 == 0 ? 4 : 250'000, stream);
          for (int k = 11; k >= 0; --k) {
            if (k % 4 != 0) work.free(3 * i + k);
          }
        }
      },
      1);
}

TEST_F(CacheLimit, AnyMixOfSizesStreamsLifetimesAndWaits) {
  holds_for(
      [](Workload& work) {
        std::vector<Stream> streams = {main()};
        for (std::int64_t i = work.below(24); i >= 0; --i) streams.emplace_back(device());
        const auto any_stream = [&] { return streams[work.below(std::ssize(streams))]; };
        const std::int64_t crowd = 2 + work.below(24);
        for (int i = 0; i < 400; ++i) {
          if (work.below(crowd) >= static_cast<std::int64_t>(work.living())) {
            work.make(work.below(3) == 0 ? square(work) : work.any_size(), any_stream());
          } else {
            const std::int64_t index = work.below(static_cast<std::int64_t>(work.living()));
            work.free(index, work.below(3) == 0 ? any_stream() : std::optional<Stream>());
          }
          if (work.below(60) == 0) any_stream().synchronize();
        }
      },
      8);
}

TEST(HostCacheLimit, HoldsForRandomAndGrowingSizes) {
  empty_cache(kCPU);
  reset_peak_memory(kCPU);
  std::mt19937 random(0);
  for (std::int64_t i = 1; i <= 300; ++i) {
    const auto side = static_cast<std::int64_t>(1 + random() % 1000);
    empty({4, side, side});
    empty({i << 15});
    const MemoryStats now = memory_stats(kCPU);
    ASSERT_LE(now.reserved, 2 * now.peak + (64 << 20));
  }
}

}  // namespace
