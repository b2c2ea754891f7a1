// Stands for a library that fixes the program's choice of std::string ABI.
#pragma once

#include <string>

// Prints the text, and returns whether it contains `wanted`.
bool report(const std::string& text, const std::string& wanted);
