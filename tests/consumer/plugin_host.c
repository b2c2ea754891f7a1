// A host with neither libstdc++ nor OpenMP of its own. It loads, uses and unloads a plug-in.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

static int fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 2) return fail("usage: plugin_host PLUGIN");
  for (int round = 0; round < 20; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) return fail(dlerror());
    double (*train)(void) = dlsym(plugin, "plugin_train");
    if (train() != 256) return fail("the gradient is wrong");
    dlclose(plugin);
    if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) return fail("the plug-in is still loaded");
  }
  return 0;
}
