// A worker's side of the protocol, and the ways to measure a job.
#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>

#include "bench/worker/core_per_thread.h"
#include "bench/worker/job.h"
#include "bench/worker/memory_probe.h"

namespace worker {

/// The manual names it, for callgrind's --toggle-collect.
extern "C" [[gnu::noinline]] double accrue_profiled_step(const Step& step) {
  step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

namespace {

using Clock = std::chrono::steady_clock;

void repeat(const Job& job, std::int64_t steps) {
  for (std::int64_t i = 0; i < steps; ++i) job.step();
}

double seconds_of(const Job& job, std::int64_t steps) {
  if (job.stopwatch) return job.stopwatch([&] { repeat(job, steps); });
  const Clock::time_point start = Clock::now();
  repeat(job, steps);
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Message time_steps(const Job& job, std::int64_t steps, bool warm_up) {
  // Another process has had the cores, so threads must settle and caches fill.
  const CorePerThread pinned;
  const Clock::time_point settled = Clock::now() + std::chrono::microseconds(1500);
  if (warm_up) seconds_of(job, job.warm_up);
  while (warm_up && Clock::now() < settled) seconds_of(job, steps / 4 + 1);
  return {to_text(seconds_of(job, steps))};
}

Message check_job(const Job& job) {
  job.check();
  if (!job.accuracy) return {};
  const Accuracy accuracy = job.accuracy();
  return {to_text(accuracy.error), accuracy.repeats ? "yes" : "no"};
}

Message profile_step(const Job& job, const std::string& name) {
  repeat(job, job.warm_up);
  if (job.profile) job.profile(name.c_str());
  const double begin = std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
  const double end = accrue_profiled_step(job.step);
  if (job.profile) job.profile(nullptr);
  return {std::to_string(getpid()), to_text(begin), to_text(end)};
}

Message allocations_per_step(const Job& job) {
  constexpr int kSteps = 10;
  repeat(job, 3);
  return {to_text(static_cast<double>(count_allocations([&] { repeat(job, kSteps); })) / kSteps)};
}

/// Page faults are part of it, and the library's own start-up is not.
Message first_step(const Job& job, const Library& library) {
  if (job.peak_bytes) return {"0", std::to_string(job.peak_bytes())};
  library.make({{{"family", "chain"}, {"work", "mul_leaf"}, {"nodes", "10"}}}).step();
  reset_peak_resident_bytes();
  const std::int64_t before = resident_bytes();
  const double seconds = seconds_of(job, 1);
  return {to_text(seconds),
          std::to_string(std::max<std::int64_t>(peak_resident_bytes() - before, 0))};
}

Message growth(const Job& job) {
  repeat(job, 100);
  resident_bytes();  // The first reading itself pages code in.
  const std::int64_t before = resident_bytes();
  repeat(job, 10'000);
  return {std::to_string(std::max<std::int64_t>(resident_bytes() - before, 0))};
}

Message answer(const Message& request, const Library& library, std::vector<Job>& jobs) {
  const std::string& verb = request.at(0);
  if (verb == "describe") return {library.description};
  if (verb == "kernels") return library.list_kernels(request.at(1));
  if (verb == "clear") {
    jobs.clear();
    return {};
  }
  if (verb == "make" || verb == "probe") {
    Arguments arguments{{{"verb", verb}}};
    for (std::size_t i = 1; i < request.size(); i += 2) {
      arguments.values[request[i]] = request.at(i + 1);
    }
    if (verb == "probe") return check_job(library.make(arguments));
    jobs.push_back(library.make(arguments));
    return {std::to_string(jobs.size() - 1), jobs.back().simulated ? "simulated" : "real"};
  }
  const Job& job = jobs.at(std::stoul(request.at(1)));
  if (verb == "check") return check_job(job);
  if (verb == "profile") return profile_step(job, request.at(2));
  if (verb == "rehearse") {
    time_steps(job, 1, false);
    first_step(job, library);
    return {};
  }
  require(!job.simulated, "a simulated device is never measured");
  if (verb == "time") return time_steps(job, std::stoll(request.at(2)), request.at(3) == "1");
  if (verb == "allocations") return allocations_per_step(job);
  if (verb == "first-step") return first_step(job, library);
  if (verb == "growth") return growth(job);
  throw std::invalid_argument("there is no request '" + verb + "'");
}

}  // namespace

int serve(const Library& library) {
  // A worker is stopped between its turns, and could not then notice that it is alone.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::vector<Job> jobs;
  while (const std::optional<Message> request = receive(kChannel)) {
    Message reply;
    try {
      reply = answer(*request, library, jobs);
      reply.insert(reply.begin(), "ok");
    } catch (const Skipped& reason) {
      reply = {"skipped", reason.what()};
    } catch (const std::exception& error) {
      reply = {"wrong", error.what()};
    }
    std::fflush(nullptr);  // What a kernel printed would be lost when this process is killed.
    if (!send(kChannel, reply)) return 1;
  }
  return 0;
}

}  // namespace worker
