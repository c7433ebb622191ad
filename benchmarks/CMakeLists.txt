add_executable(fma_peak fma_peak.cc)
target_include_directories(fma_peak PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(fma_peak PRIVATE hwy::hwy Threads::Threads)
