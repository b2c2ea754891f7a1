// Plug-ins that link the static library, under RTLD_LOCAL. This host has a copy of its own too.
#include <accrue/accrue.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <malloc.h>

#include <deque>
#include <latch>
#include <thread>

#include "tests/embedding/plugin.h"
#include "tests/io/bytes.h"

namespace accrue::test {
namespace {

class Loaded {
 public:
  explicit Loaded(const std::string& path = PLUGIN_PATH)
      : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw std::runtime_error(dlerror());
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { dlclose(handle_); }

  const Plugin* operator->() const { return static_cast<Plugin*>(dlsym(handle_, "plugin")); }

 private:
  void* handle_;
};

bool plugin_is_mapped() {
  return read_file("/proc/self/maps").find(PLUGIN_PATH) != std::string::npos;
}

/// The loader takes a copy of the file for another plug-in.
std::string copy_of_plugin(const Scratch& folder, int number) {
  std::string path = folder / (std::to_string(number) + ".so");
  std::filesystem::copy_file(PLUGIN_PATH, path);
  return path;
}

TEST(Plugins, ManyLoadAtOnceThoughEachHasLargeThreadLocals) {
  const Scratch folder;
  std::deque<Loaded> plugins;
  for (int i = 0; i < 6; ++i) plugins.emplace_back(copy_of_plugin(folder, i));
  for (const Loaded& each : plugins) EXPECT_EQ(each->gradient(), 3);
}

TEST(Plugins, ShareNoSettingsWithEachOtherOrTheHost) {
  const Scratch folder;
  const Loaded first, second(copy_of_plugin(folder, 0));
  const double unseeded = first->draw();
  first->change_settings();
  EXPECT_TRUE(GradMode::is_enabled());
  EXPECT_EQ(second->draw(), unseeded);
  EXPECT_NO_THROW(second->backward_to_nan());
  EXPECT_THROW(first->backward_to_nan(), Error);
}

TEST(Plugins, TheirErrorsAreCaughtByType) {
  const Loaded plugin;
  EXPECT_THROW(plugin->add_bad_shapes(), Error);
}

TEST(Plugins, TheirGraphsAreRefusedByAnotherRuntime) {
  const Loaded plugin;
  const Tensor x = ones({}, requires_grad());
  const auto backward = [&] { (plugin->square(x) + x).backward(); };
  EXPECT_THAT(backward, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("-rdynamic")));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Plugins, TheirPlainTensorsOutliveThem) {
  const Tensor small = Loaded()->square(full({2}, 3.0)), large = Loaded()->square(ones({9999}));
  EXPECT_FALSE(plugin_is_mapped());
  EXPECT_EQ((small.sum() + large.sum()).item<double>(), 18 + 9999);
}

TEST(Plugins, MayTrainInAStaticDestructorWhileTheyAreUnloaded) {
  double gradient = 0;
  Loaded()->train_when_unloaded(&gradient);
  EXPECT_EQ(gradient, 3);
}

TEST(Plugins, UnloadWhileAThreadThatUsedThemLivesOn) {
  std::latch used(1), unloaded(1);
  std::jthread user;
  {
    const Loaded plugin;
    user = std::jthread([&] {
      EXPECT_EQ(plugin->gradient(), 3);
      used.count_down();
      unloaded.wait();
    });
    used.wait();
    plugin->train();
    EXPECT_TRUE(plugin_is_mapped());
  }
  EXPECT_FALSE(plugin_is_mapped());
  unloaded.count_down();
}

// A sanitizer has its own heap, and its own check for leaks.
TEST(Plugins, LeaveNoMemoryBehind) {
  const auto bytes_after_rounds = [](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      const Loaded plugin;
      plugin->gradient();
      plugin->train();
    }
    const auto heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
  };
  const double warm = bytes_after_rounds(3);
  // The allocator's own caches count as used. One slab of the smallest cache is 32 KiB.
  EXPECT_LT((bytes_after_rounds(8) - warm) / 8, 16 << 10);
  EXPECT_FALSE(plugin_is_mapped());
}

}  // namespace
}  // namespace accrue::test
