// Compiles only if accrue::compat brings its headers.
#include <accrue/compat/add.h>
