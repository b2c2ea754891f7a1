// The yardstick for accumulation: a vector loop with no library around it.
#pragma once

#include <cstdint>

namespace bench {

// sum[i] += term[i], split evenly between the threads.
void vector_add(float* sum, const float* term, int64_t count, int threads);

}  // namespace bench
