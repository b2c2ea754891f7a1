// The accrue program.
#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "cli/support/signals.h"

int main(int argc, char** argv) {
  constexpr int kError = 2;
  std::signal(SIGCHLD, SIG_DFL);  // If it is inherited as ignored, exit statuses are lost.
  try {
    CLI::App program("Tools for accrue, a small autograd runtime.", "accrue");
    program.set_version_flag("--version", ACCRUE_PROGRAM_VERSION);
    program.require_subcommand(1);
#ifdef ACCRUE_HAS_BENCH
    cli::add_bench_command(program);
#endif
    cli::add_compat_command(program);
    cli::add_devices_command(program);
    int status = EXIT_SUCCESS;
    try {
      program.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return program.exit(error) == 0 ? EXIT_SUCCESS : kError;
    } catch (const cli::ChecksFailed& failure) {
      status = failure.status;
    } catch (const cli::Interrupted& interrupted) {
      std::raise(interrupted.signal);  // Ending by the signal itself stops a calling script too.
    }
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return kError;
  }
}
