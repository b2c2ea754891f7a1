#include "runtime/core/paths.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <climits>

namespace accrue::detail {
namespace {

std::string program_path() {
  char path[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path);
  return length > 0 ? std::string(path, length) : std::string();
}

}  // namespace

Binary binary_of(const void* address) {
  Dl_info info;
  void* found = nullptr;
  if (dladdr1(address, &info, &found, RTLD_DL_LINKMAP) == 0) return {};
  const link_map& loaded = *static_cast<link_map*>(found);
  return {*loaded.l_name ? loaded.l_name : program_path(), loaded.l_addr, info.dli_sname};
}

}  // namespace accrue::detail
