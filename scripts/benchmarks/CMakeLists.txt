add_executable(fma_peak fma_peak.cc)
target_include_directories(fma_peak PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(fma_peak PRIVATE hwy::hwy Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_library(hide_avx512 MODULE hide_avx512.cc)
  add_dependencies(fma_peak hide_avx512)
endif()
