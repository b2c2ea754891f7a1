# Writes commit.cpp, unless it is up to date: cmake -DROOT=<source tree> -P commit.cmake
set(commit "")
if(EXISTS "${ROOT}/.git")
  execute_process(COMMAND git -C "${ROOT}" describe --always --dirty --abbrev=40 --exclude=*
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
file(CONFIGURE OUTPUT commit.cpp
     CONTENT "namespace cli::bench {\nconst char* source_commit() { return \"${commit}\"; }\n}\n")
