// Finds cases and rows by name.
#pragma once

#include "bench/results/results.h"

namespace cli::bench {

inline const Case* find_case(const Results& results, const std::string& name) {
  for (const Case& work : results.cases) {
    if (work.name == name) return &work;
  }
  return nullptr;
}

inline const Row* find_row(const Case& work, const std::string& by) {
  for (const Row& row : work.rows) {
    if (row.by == by) return &row;
  }
  return nullptr;
}

}  // namespace cli::bench
