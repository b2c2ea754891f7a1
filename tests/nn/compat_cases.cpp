// What must compile, and what must not. CMakeLists.txt picks a case.
#include <accrue/compat/add.h>

#include "tests/nn/compat_mocks.h"

template <class Buffer, class... Rest>
void add(Rest... rest) {
  Buffer buffer;
  accrue::compat::add(buffer, 0, std::make_unique<int>(1), rest...);
}

int main() {
  const mock::Stream stream(1);
#if defined(UNKNOWN_FORM)
  add<mock::EndsIn<int>>(stream, stream);
#elif defined(DROPPED_CONSUMER)
  add<mock::Three>(stream, stream);
#else
  add<mock::Three>();
  add<mock::Three>(stream);
  add<mock::Four>(stream, stream, nullptr);
  add<mock::Five>();
  add<mock::Five>(stream, std::nullopt);
#endif
}
