// Shows whether the CUDA back end can be found from a program outside accrue's build.
#include <accrue/cuda.h>

#include <cstdio>

int main() {
  for (int i = 0; i < accrue::cuda::device_count(); ++i) std::printf("cuda:%d\n", i);
}
