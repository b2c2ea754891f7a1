// What the matrix is asked to run: the suite, C++ sources, Python files or a shell command.
#pragma once

#include "compat/tool/matrix.h"

namespace cli {

/// A list of versions swallows the files that follow it. Moves those to `files`.
void take_files(Strings& versions, Strings& files);

/// Throws if the options contradict each other, or if a word is not what it was taken for.
void check_job(const MatrixOptions& options);

/// The shell command that runs in each release's Python environment. Empty for a C++ program.
std::string shell_command(const MatrixOptions& options);

/// Throws if the race checker does not work with this release.
void check_races_work_with(Version version, const std::string& name);

}  // namespace cli
