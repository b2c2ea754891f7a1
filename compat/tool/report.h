// The output formats of probe and matrix.
#pragma once

#include "compat/tool/matrix.h"

namespace cli {

std::string as_text(const Probe& found);
std::string as_json(const Probe& found);

std::string as_table(const std::vector<Row>& rows);
std::string as_json(const std::vector<Row>& rows);
std::string as_junit(const std::vector<Row>& rows);

}  // namespace cli
