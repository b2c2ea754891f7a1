// A host with neither libstdc++ nor OpenMP of its own. It loads, uses and unloads a plug-in.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

static bool heap_stays_flat(const char* path) {
  int (*volatile unload)(void*) = dlclose;  // In a program that is not PIE, this is a stub.
  size_t warm = 0;
  for (int round = 0; round < 20; ++round) {
    void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin) fail(dlerror());
    double (*train)(void) = dlsym(plugin, "plugin_train");
    if (train() != 256) fail("the gradient is wrong");
    unload(plugin);
    if (dlopen(path, RTLD_NOW | RTLD_NOLOAD)) fail("the plug-in is still loaded");
    const struct mallinfo2 heap = mallinfo2();
    if (round == 3) warm = heap.uordblks + heap.hblkhd;
    if (round > 3 && heap.uordblks + heap.hblkhd > warm + (256 << 10)) return false;
  }
  return true;
}

int main(int argc, char** argv) {
  if (argc != 2) fail("usage: plugin_host PLUGIN");
  // A shared libaccrue stays loaded, and its heap grows once, in a round that depends on timing.
  // That can spoil one measurement. A leak spoils both.
  if (!heap_stays_flat(argv[1]) && !heap_stays_flat(argv[1])) fail("it leaks");
  return 0;
}
