// The files that make up the report's page. The build defines them from files.cpp.in.
#pragma once

#include <string_view>

namespace cli::bench::page {

extern const std::string_view kHtml;
extern const std::string_view kStyle;
extern const std::string_view kScript;
extern const std::string_view kChartJs;  ///< Empty if the build did not find it.

}  // namespace cli::bench::page
