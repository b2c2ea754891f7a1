// accrue bench --kernel my_loop.cpp
#include <accrue/bench.h>

void add(float* sum, const float* term, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sum[i] += term[i];
}

const accrue::bench::Kernel kernel("my loop", add);
