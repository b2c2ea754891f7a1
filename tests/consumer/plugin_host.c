// A host with neither libstdc++ nor OpenMP of its own. It loads, uses and unloads a plug-in.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>

static int fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 2) return fail("usage: plugin_host PLUGIN");
  int (*volatile unload)(void*) = dlclose;  // In a program that is not PIE, this is a stub.
  size_t warm = 0;
  for (int round = 0; round < 20; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) return fail(dlerror());
    double (*train)(void) = dlsym(plugin, "plugin_train");
    if (train() != 256) return fail("the gradient is wrong");
    unload(plugin);
    if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) return fail("the plug-in is still loaded");
    const struct mallinfo2 heap = mallinfo2();
    if (round == 3) warm = heap.uordblks + heap.hblkhd;
    if (round > 3 && heap.uordblks + heap.hblkhd > warm + (256 << 10)) return fail("it leaks");
  }
  return 0;
}
