// Writes what one library does to a file.
#include <fstream>
#include <iostream>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/subjects.h"

int main(int argc, char** argv) {
  using namespace accrue::test;
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " OBSERVATIONS\n";
    return 2;
  }
  std::ofstream out(argv[1]);
  record_to(out);
  silence_warnings();
  torch::set_num_threads(1);

  scenario("ops", [] { observe_ops(); });
  scenario("mixtures", [] { observe_mixtures(); });
  scenario("tensors", [] { observe_tensors(); });
  scenario("errors", [] { observe_errors(); });
  scenario("accumulation", [] { observe_accumulation(); });
  scenario("passes", [] { observe_passes(); });
  scenario("functions", [] { observe_functions(); });
  scenario("modules", [] { observe_modules(); });
  scenario("convolutions", [] { observe_convolutions(); });
  scenario("optimizers", [] { observe_optimizers(); });
  scenario("graphs", [] { observe_graphs(); });
  scenario("data", [] { observe_data(); });
  scenario("differences", [] { observe_differences(); });

  if (out.flush()) return 0;
  std::cerr << "cannot write " << argv[1] << '\n';
  return 1;
}
