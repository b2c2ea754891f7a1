# Writes <name>.cpp, which defines cli::<name>():
#   cmake -DNAME=<name> -DFILES=<files> -DPATHS=<the path that each is to have> -P embed.cmake
set(code "#include \"cli/support/embedded.h\"

#pragma GCC diagnostic ignored \"-Woverlength-strings\"

namespace cli {
Files ${NAME}() {
  return {
")
foreach(file path IN ZIP_LISTS FILES PATHS)
  file(READ "${file}" text)
  string(APPEND code "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${NAME}.cpp" "${code}  };\n}\n}\n")
