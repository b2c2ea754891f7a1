#include "tests/standin/api/entry.h"

#include <csignal>
#include <cstdlib>
#include <utility>

#include "tests/standin/stop.h"

namespace standin {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
bool has_shut_down = false;
struct sigaction earlier_fault_action;

void on_fault(int signal, siginfo_t* info, void*) {
  const Allocation* found = Machine::get().memory.find(address_of(info->si_addr));
  if (found) stop("host access to the memory of device ", found->owner, " at ", info->si_addr);
  sigaction(signal, &earlier_fault_action, nullptr);  // The fault happens again on return.
}

void start_up() {
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_fault_action);
  // The real runtime is also gone by the time that objects older than its first call are destroyed.
  std::atexit([] {
    const auto lock = Machine::lock();
    has_shut_down = true;
  });
}

}  // namespace

cudaError_t enter(Body body, const char* name) {
  static std::once_flag started;
  std::call_once(started, start_up);
  const auto lock = Machine::lock();
  const Blame blame(name);
  if (has_shut_down) stop("a CUDA call after the end of main");
  try {
    body(Machine::get());
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return last_error = refusal.error;
  }
}

cudaError_t enter_context(Body body, const char* name) {
  return enter(
      [&](Machine& machine) {
        machine.current_device();
        body(machine);
      },
      name);
}

}  // namespace standin

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(standin::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return standin::last_error; }

}  // extern "C"
