// What must compile, and what must not. CMakeLists.txt picks a case.
#include <accrue/compat/add.h>

#include <accrue/compat/version.h>
#include "tests/compat/mocks.h"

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
#elif defined(TAKE_WITHOUT_MOVE)
  struct {
    std::vector<int> buffer;
  } slots;
  accrue::compat::take(slots, stream);
#elif defined(ACCRUE_COMPAT_ADD_ARITY)
  static_assert(accrue::compat::add_arity<mock::FourAndFive> == 4);
  add<mock::FourAndFive>(stream, stream, "a fifth argument would not compile");
#else
  static_assert(accrue::compat::parse_version("2.9") < accrue::compat::parse_version("2.10"));
  add<mock::Three>();
  add<mock::Three>(stream);
  add<mock::Four>(stream, stream, nullptr);
  add<mock::Five>();
  add<mock::Five>(stream, std::nullopt);
#endif
}
