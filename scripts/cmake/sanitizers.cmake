# What follows from the sanitizers among the compiler's flags. The presets "sanitize" and "sanitize-thread" set those.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")

# A sanitizer's hooks may be defined by the program, so a library cannot resolve them at link time.
if(flags MATCHES "-fsanitize=")
  set(C2L_HAS_SANITIZER ON)
else()
  set(C2L_NO_UNDEFINED LINKER:--no-undefined)
endif()
# A sanitizer sees only the kernels that run, and those for AVX-512 take long to compile with one.
if(C2L_HAS_SANITIZER)
  file(STRINGS /proc/cpuinfo avx512 REGEX "avx512f" LIMIT_COUNT 1)
  if(NOT avx512)
    set(C2L_IDLE_TARGETS "|HWY_AVX3|HWY_AVX3_DL")
  endif()
endif()
# Python must preload the runtime, and the programs that it starts inherit that. So all share one, from Clang's folder.
if(flags MATCHES "-shared-libsan")
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" --print-resource-dir OUTPUT_VARIABLE resources
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND CMAKE_BUILD_RPATH "${resources}/lib/linux")
endif()
if(flags MATCHES "fuzzer-no-link")
  set(C2L_HAS_LIBFUZZER ON)
endif()
