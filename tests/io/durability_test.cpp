// What is on disk after a save that was killed, ran out of room or had company.
#include <accrue/checkpoint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <span>
#include <thread>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

/// Every element of its weights is its generation. It runs no kernel once made, since a forked
/// child has none of the kernels' threads.
struct Generation : nn::Module {
  Generation() {
    for (int i = 0; i < 16; ++i) register_buffer(std::to_string(i), empty({1024}, kInt64));
  }

  static std::span<std::int64_t> elements(const Tensor& tensor) {
    return {tensor.data_ptr<std::int64_t>(), static_cast<std::size_t>(tensor.numel())};
  }
  void store(const std::string& path, std::int64_t number) {
    for (const Tensor& each : buffers()) std::ranges::fill(elements(each), number);
    save_checkpoint(path, {.model = this, .values = {{"number", number}}});
  }
  std::int64_t resume(const std::string& path) {
    std::int64_t number = -1;
    load_checkpoint(path, {.model = this, .values = {{"number", number}}});
    for (const Tensor& each : buffers()) {
      EXPECT_EQ(std::ranges::count(elements(each), number), each.numel());
    }
    return number;
  }
};

class Saving : public ::testing::Test {
 protected:
  Saving() { model.store(path, 0); }

  Scratch scratch;
  const std::string path = scratch / "run";
  Generation model;
};

TEST_F(Saving, TwoHundredKillsLoseNoCheckpointAndLeaveAtMostOneOtherFile) {
  using Clock = std::chrono::steady_clock;
  struct Progress {
    std::atomic<std::int64_t> begun, saved;
  };
  void* shared =
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  Progress& progress = *new (shared) Progress;

  Clock::duration one_save = std::chrono::milliseconds(20);
  for (int i = 0; i < 3; ++i) {
    const auto start = Clock::now();
    model.store(path, 0);
    one_save = std::min(one_save, Clock::now() - start);
  }

  int caught_writing = 0;
  for (int kills = 0; kills < 200; ++kills) {
    const std::int64_t last = progress.begun;
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      ::alarm(60);
      try {
        while (true) {
          model.store(path, ++progress.begun);
          progress.saved = progress.begun.load();
        }
      } catch (...) {
        ::_exit(1);
      }
    }
    while (progress.begun == last) std::this_thread::sleep_for(std::chrono::microseconds(20));
    std::this_thread::sleep_for(one_save * kills / 70);
    ::kill(child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;

    ASSERT_GE(model.resume(path), progress.saved);
    ASSERT_LE(scratch.names().size(), 2U);
    caught_writing += scratch.names().size() == 2;
  }
  ::munmap(shared, sizeof(Progress));
  RecordProperty("caught_writing", caught_writing);
  EXPECT_GT(caught_writing, 0);
  model.store(path, 0);
  EXPECT_THAT(scratch.names(), ElementsAre("run"));
}

TEST_F(Saving, OutOfRoomIsAnErrorThatKeepsTheLastFile) {
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const rlim_t size = fs::file_size(path);
  for (const rlim_t room : {rlim_t{0}, rlim_t{20}, size / 2, size - 1}) {
    const rlimit tight{room, usual.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &tight), 0);
    const auto failed =
        fails_with([&] { model.store(path, 1); }, {"save_checkpoint", path, "File too large"});
    ::setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(failed);
    EXPECT_EQ(model.resume(path), 0);
    EXPECT_THAT(scratch.names(), ElementsAre("run"));
  }
  std::signal(SIGXFSZ, handler);
}

TEST_F(Saving, ThreadsThatShareAPathNeverMixTheirFiles) {
  const auto work = [&](std::int64_t number) {
    Generation own;
    for (int i = 0; i < 20; ++i) {
      own.store(path, number);
      own.resume(path);
    }
  };
  std::thread other(work, 1);
  work(2);
  other.join();
  EXPECT_THAT(scratch.names(), ElementsAre("run"));
}

TEST_F(Saving, ALongerLeftoverIsOverwritten) {
  write_file(path + ".partial", std::string(2 * fs::file_size(path), 'x'));
  model.store(path, 1);
  EXPECT_EQ(model.resume(path), 1);
}

TEST_F(Saving, KeepsALinkAndAPrivateMode) {
  const fs::perms mine = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, mine);
  fs::create_symlink("run", scratch / "latest");
  model.store(scratch / "latest", 1);
  EXPECT_TRUE(fs::is_symlink(scratch / "latest"));
  EXPECT_EQ(model.resume(path), 1);
  EXPECT_EQ(fs::status(path).permissions(), mine);
}

TEST_F(Saving, SaysWhyAPathWillNotDo) {
  EXPECT_ERROR(model.store(scratch / "absent/run", 1), "absent/run", "No such file");
  EXPECT_ERROR(model.store(scratch / "", 1), "not a regular file");
  EXPECT_ERROR(model.store("", 1), "path is empty");
}

}  // namespace
}  // namespace accrue::test
