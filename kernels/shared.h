// State that all copies of the library in one program have in common.
//
// The static library's code is hidden, so a program and each of its shared libraries run a copy of
// their own. Only these variables are exported. The dynamic linker gives each of them one address
// among binaries that are linked together, which makes those copies one runtime. A plug-in under
// RTLD_LOCAL sees no other's, and is a runtime by itself.
#pragma once

/// For a variable on whose value two copies must agree: a setting, a counter, or a lock of objects
/// that both can reach. It needs external linkage. Caches and scratch memory need no mark. The tag
/// keeps other releases, whose layouts may differ, apart.
#define ACCRUE_SHARED [[gnu::visibility("default"), gnu::abi_tag("accrue_0_1_0")]] constinit

/// The same for a thread's variable, which must be trivially destructible. Do not ask for the
/// initial-exec model: it uses up a small budget in a plug-in, until dlopen fails. Nor for TLS
/// descriptors on x86-64, whose first access changes vector registers before glibc 2.40.
#define ACCRUE_THREAD_LOCAL ACCRUE_SHARED thread_local
