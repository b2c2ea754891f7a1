// Fails unless two files of observations differ in exactly the deliberate ways.
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "tests/conformance/compare/comparison.h"

namespace {

template <class Result>
Result read(Result (*parse)(std::istream&), const std::string& path) {
  std::ifstream in(path);
  if (!in) throw std::runtime_error("cannot read " + path);
  return parse(in);
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace accrue::test;
  if (argc != 4) throw std::runtime_error("expected the files PYTORCH ACCRUE DELIBERATE");
  const Observations pytorch = read(read_observations, argv[1]);
  const std::vector<Difference> differences =
      find_differences(pytorch, read(read_observations, argv[2]));
  const std::vector<std::string> faults =
      check_differences(differences, read(read_deliberate, argv[3]));
  for (const std::string& fault : faults) std::cout << fault << '\n';
  std::cout << pytorch.size() << " observations, " << differences.size() << " differences, "
            << faults.size() << " faults\n";
  return faults.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 2;
}
