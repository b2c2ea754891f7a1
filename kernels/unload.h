// What the library needs to know and do when it is part of a plug-in that dlclose may unload.
//
// A file that keeps memory frees it in a [[gnu::destructor(step)]] function, if is_being_unloaded.
// Those run after the plug-in's static destructors, when no other thread is in the library.
#pragma once

namespace accrue::detail {

// The steps, first to last.
inline constexpr int kFreeLastingObjects = 103;
inline constexpr int kFreeThreadObjects = 102;
inline constexpr int kFreeCaches = 101;

/// Whether a destructor function was called by dlclose. `exit` calls them too, but then other
/// threads and later destructors may still use the library.
bool is_being_unloaded();

/// Makes dlclose leave the shared library that holds `address` in memory. By default that is the
/// one with this code, for when a thread or another library will always be able to call it.
void stay_loaded(const void* address = nullptr);

}  // namespace accrue::detail
