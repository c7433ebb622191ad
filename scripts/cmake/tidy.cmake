# The target "tidy" runs clang-tidy on each source as a build step of its own. So the steps run in parallel, and a
# source that has passed is checked again only when it, a header that it includes or the configuration changes.
find_program(C2L_CLANG_TIDY clang-tidy-22)
if(NOT C2L_CLANG_TIDY OR C2L_PRECOMPILE_HEADERS)
  return()
endif()

c2l_sources(tidy_sources ${source_folders})
if(NOT C2L_BUILD_PYTHON)
  list(FILTER tidy_sources EXCLUDE REGEX "/predictor/python/")
endif()
if(NOT TARGET image_decoder)
  list(FILTER tidy_sources EXCLUDE REGEX "/plugins/image_decoder/")
endif()
if(NOT C2L_HAS_CUDA)
  list(FILTER tidy_sources EXCLUDE REGEX "/operators/cuda/")
endif()
foreach(source IN LISTS tidy_sources)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
  string(MAKE_C_IDENTIFIER "${name}" stamp)
  set(stamp "${PROJECT_BINARY_DIR}/tidy/${stamp}")
  # clang-tidy drops -MD and its relatives, so the options for the dependency file go straight to the preprocessor.
  add_custom_command(
    OUTPUT "${stamp}"
    COMMAND "${C2L_CLANG_TIDY}" --quiet -p "${PROJECT_BINARY_DIR}" --extra-arg=-fno-caret-diagnostics
            "--extra-arg=-Wp,-dependency-file,${stamp}.d,-MT,${stamp}" "${source}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${source}" .clang-tidy ${generated_headers}
    DEPFILE "${stamp}.d"
    COMMENT "Checking ${name}"
    VERBATIM)
  list(APPEND tidy_stamps "${stamp}")
endforeach()
add_custom_target(tidy DEPENDS ${tidy_stamps})
if(TARGET server_messages)
  add_dependencies(tidy server_messages)
endif()
