# What follows from the sanitizers among the compiler's flags. The presets "sanitize" and "sanitize-thread" set those.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")

# Clang puts a sanitizer's runtime into the program, so a library cannot resolve its symbols at link time.
if(NOT flags MATCHES "-fsanitize=")
  set(C2L_NO_UNDEFINED LINKER:--no-undefined)
endif()
if(flags MATCHES "fuzzer-no-link")
  set(C2L_HAS_LIBFUZZER ON)
endif()
