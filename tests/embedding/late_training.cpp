// Trains and saves from a destructor, after the same thread has used the library. The argument says
// what kind of object the destructor belongs to. The exit status is 0 only if it ran to its end.
#include <accrue/accrue.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

using namespace accrue;

namespace {

int rounds = 0;
int warnings_seen = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "round %d: %s\n", rounds + 1, what);
  std::_Exit(EXIT_FAILURE);
}

bool is_all(const Tensor& x, double value) { return x.eq(value).all().item<bool>(); }

void train_and_save(Device device) {
  nn::Linear model(nn::LinearOptions(64, 64).bias(false));
  model->to(device);
  model->weight.detach().fill_(1);
  optim::SGD optimizer(model->parameters(), 0.25);
  Accumulator accumulator(model->parameters(), {.steps = 4, .max_norm = 1e6});
  accumulator.backward(model(ones({2, 64}, device)).sum());  // Each element's gradient is 2.
  require(accumulator.flush(), "flush found no window");
  optimizer.step();

  const std::string path =
      std::filesystem::temp_directory_path() / ("accrue_late_" + std::to_string(getpid()));
  save_checkpoint(path, {model.get(), &optimizer, &accumulator});
  model->weight.detach().zero_();
  load_checkpoint(path, {model.get(), &optimizer, &accumulator});
  std::filesystem::remove(path);
  require(is_all(model->weight, 0.5), "the saved weight is not 1 - 0.25 * 2");
}

void sum_plain_arrays() {
  std::vector<float> sums(200, 1), terms(200, 2);
  std::vector<kernels::Span> to, from;
  for (int i = 0; i < 200; i += 10) {
    to.emplace_back(&sums[i], 10);
    from.emplace_back(&terms[i], 10);
  }
  for (int i = 0; i < 2; ++i) kernels::accumulate(to, from);
  require(sums == std::vector<float>(200, 5), "the arrays' sums are not 1 + 2 + 2");
}

/// It makes the engine wait for another stream, which a trace notes and which draws a warning.
void trace_two_streams(Device device) {
  const int warnings_before = warnings_seen;
  const autograd::Trace trace;
  const Tensor w = ones({4}, device).requires_grad_();
  const Tensor first = w * 2;
  const Stream main = current_stream(device), side(device);
  side.wait_stream(main);
  const Tensor second = [&] {
    const StreamGuard guard(side);
    return w * 3;
  }();
  main.wait_stream(side);
  (first + second).sum().backward();
  require(is_all(w.grad(), 5), "the gradient from two streams is not 2 + 3");
  require(!trace.accumulations().empty(), "the trace is empty");
  require(warnings_seen > warnings_before, "no warning reached the handler");
}

void use_the_library() try {
  train_and_save(kCPU);
  require(is_all(mm(ones({128, 128}), ones({128, 128})), 128), "a large product is wrong");
  sum_plain_arrays();
  const sim::Machine machine;
  train_and_save(Device(kSim, 0));
  trace_two_streams(Device(kSim, 0));
  require(machine.races().empty(), "the checker found a race");
  ++rounds;
} catch (const std::exception& error) {
  require(false, error.what());
}

struct Late {
  ~Late() {
    if (armed) use_the_library();
  }
  bool armed = true;
};

// Made first, so destroyed last.
const struct Verdict {
  ~Verdict() { require(rounds == 2, "the destructor did not run"); }
} verdict;
Late static_owner{false};

void with_thread_local_owner() {
  thread_local const Late owner;
  use_the_library();
}

void with_key_owner() {
  use_the_library();  // First, so that the library's keys are destroyed before this one.
  pthread_key_t key{};
  pthread_key_create(&key, [](void* owner) { delete static_cast<Late*>(owner); });
  pthread_setspecific(key, new Late);
}

}  // namespace

int main(int argc, char** argv) {
  set_warn_always(true);
  set_warning_handler([](std::string_view) { ++warnings_seen; });
  const std::string_view owner = argc == 2 ? argv[1] : "";
  if (owner == "Static") {
    static_owner.armed = true;
    use_the_library();
  }
  if (owner == "MainThreadLocal") with_thread_local_owner();
  if (owner == "ThreadLocal") std::thread(with_thread_local_owner).join();
  if (owner == "ThreadKey") std::thread(with_key_owner).join();
}
