# Defines embedded_files(): cmake -DROOT=<source tree> -DFILES=<paths in it> -DOUTPUT=<file> -P ...
set(code "#include \"cli/support/embedded.h\"\n\n")
string(APPEND code "std::vector<cli::EmbeddedFile> cli::embedded_files() {\n  return {\n")
foreach(file IN LISTS FILES)
  file(READ "${ROOT}/${file}" text)
  string(REGEX REPLACE "^(cli/)?compat/" "" path "${file}")
  string(APPEND code "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${code}  };\n}\n")
