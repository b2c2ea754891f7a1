#include "kernels/unload.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <cstring>

namespace accrue::detail {

// Every std::make_shared, as in <accrue/nn.h>, defines this constant. GCC would export it from a
// plug-in's own code as a unique symbol, and the loader never unloads a library that supplies one.
// One hidden definition hides them all.
[[gnu::weak, gnu::visibility("hidden")]] alignas(16) extern const
    char kMakeSharedTag[16] asm("_ZZNSt19_Sp_make_shared_tag5_S_tiEvE5__tag") = {};

bool is_being_unloaded() {
  bool found = false;
  const auto look = [](_Unwind_Context* frame, void* result) {
    // By name, since `&dlclose` may be a stub in a program that is not position-independent.
    Dl_info info;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as integers.
    if (dladdr(reinterpret_cast<void*>(_Unwind_GetRegionStart(frame)), &info) == 0 ||
        !info.dli_sname || std::strcmp(info.dli_sname, "dlclose") != 0) {
      return _URC_NO_REASON;
    }
    *static_cast<bool*>(result) = true;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(look, &found);
  return found;
}

void stay_loaded(const void* address) {
  static constexpr char kOwn = 0;
  Dl_info info;
  void* found = nullptr;
  if (dladdr1(address ? address : &kOwn, &info, &found, RTLD_DL_LINKMAP) == 0) return;
  const char* const path = static_cast<link_map*>(found)->l_name;  // Empty for the program.
  if (*path) dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace accrue::detail
