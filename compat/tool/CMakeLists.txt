# The `accrue compat` command.
accrue_add_tool_library(accrue_cli_compat
  elf.cpp fetch_conda.cpp fetch_pip.cpp installation.cpp job.cpp layer.cpp matrix.cpp probe.cpp
  report_junit.cpp report_text.cpp request.cpp standins.cpp)
accrue_embed(accrue_cli_compat compat_files
             "${PROJECT_SOURCE_DIR}/compat" include/*.h "${PROJECT_SOURCE_DIR}/compat" suite/*.h
             "${PROJECT_SOURCE_DIR}/compat" suite/*.cpp "${CMAKE_CURRENT_SOURCE_DIR}" standin/*
             "${CMAKE_CURRENT_SOURCE_DIR}" layer/*.py "${PROJECT_SOURCE_DIR}/compat" accrue_torch/*.py
             "${PROJECT_SOURCE_DIR}/compat" accrue_torch/*.cpp
             "${PROJECT_SOURCE_DIR}/compat" accrue_torch/*.h "${PROJECT_SOURCE_DIR}/compat" *.pth)
target_link_libraries(accrue_cli_compat PUBLIC accrue_cli_support accrue::compat)

# The program already compiles the libraries that these two use.
target_sources(accrue_cli PRIVATE command.cpp report_json.cpp)
target_link_libraries(accrue_cli PRIVATE accrue_cli_compat)
