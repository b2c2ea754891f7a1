# Checks what the static library shows and hides:
# cmake -DNM=<nm> -DREADELF=<readelf> -DARCHIVE=<libaccrue.a> -DVERSION=<x.y.z> -P symbols.cmake
cmake_minimum_required(VERSION 3.22)

# Variables of which each copy of the library may have its own. Any other needs ACCRUE_SHARED.
set(private_state
  "^guard variable" "::given$"                                     # warnings that are given once
  "PerThread<" "::(object_lists|own_objects|is_ending|(has_)?thread_key(_once)?|lasting_objects)$"
  "pool::.*lists$" "::(doomed|deleting|lent_blocks)$"              # a thread's caches
  "::(backoff|deputy|needs_deputy|forks_beside_threads|fork_handlers)$"  # its teams
  "::(intern|symbolize|best_cpu_target|targets)\\(" "^accrue_eigen_" "::eigen_[a-z0-9]+\\("
  "::(cpu_kernels|on_unsound_instructions|avx2_maps|borrowed)$" "gemm::.*::chosen$"  # kernel tables
  "::k[A-Z][A-Za-z0-9]*$")                                         # constants
list(JOIN private_state "|" private_state)
string(REPLACE "." "_" tag "accrue_${VERSION}")

function(read_lines result pattern)
  execute_process(COMMAND ${ARGN} "${ARCHIVE}" OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[][]" "" text "${text}")  # Brackets would confuse CMake's lists.
  string(REGEX MATCHALL "${pattern}" lines "${text}")
  if(NOT lines)
    message(FATAL_ERROR "${ARGN} printed nothing like ${pattern}")
  endif()
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

read_lines(exported "(GLOBAL|WEAK|UNIQUE) +DEFAULT +[0-9]+ [^\n]+" "${READELF}" --syms --wide)
list(FILTER exported INCLUDE REGEX "UNIQUE| _Z[A-Z]*6accrue")
list(FILTER exported EXCLUDE REGEX "^(GLOBAL|WEAK) .*${tag}")
foreach(symbol IN LISTS exported)
  message(SEND_ERROR " Exported: ${symbol}. Only ACCRUE_SHARED may do that, with the tag ${tag}.")
endforeach()

read_lines(variables "\n[^\n|]*accrue[^\n]*[|][.]t?(bss|data)[^\n]*" "${NM}" --format=sysv -C)
list(FILTER variables EXCLUDE REGEX "[|][.]data[.]rel[.]ro|^\nDW[.]ref|abi:${tag}")
list(TRANSFORM variables REPLACE "^\n| *[|].*" "")
# Clang numbers the parts of a variable. llvm-nm prints "name (.1)", and GNU nm leaves it mangled.
list(TRANSFORM variables REPLACE "( [(][.][0-9]+[)]|[.][0-9]+)$" "")
if(variables MATCHES "(^|;)_Z")
  execute_process(COMMAND c++filt ${variables} OUTPUT_VARIABLE text
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" variables "${text}")
endif()
list(FILTER variables EXCLUDE REGEX "${private_state}")
foreach(name IN LISTS variables)
  message(SEND_ERROR " ${name} would differ between a program and its shared library. Declare it "
                     "ACCRUE_SHARED (see kernels/shared.h), or add it to private_state here.")
endforeach()
