// A CUDA back end with the entry point of another contract, which must never be called.
#include <cstdlib>

extern "C" [[gnu::visibility("default")]] void accrue_cuda_open_1() { std::abort(); }
