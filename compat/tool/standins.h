// The known signatures of InputBuffer::add, as the headers in standin/ imitate them.
#pragma once

#include "compat/tool/probe.h"

namespace cli {

struct StandIn {
  std::string name;
  Probe torch;
  /// The flags that make the headers take this form.
  Strings flags;
};

/// The last has the 3-argument form, and differs from the first in nothing else.
std::vector<StandIn> standins(const fs::path& headers);

/// The names by which PyTorch's headers may be included. Each leads to standin/declarations.h.
Strings standin_header_names();

}  // namespace cli
