# Every build compiles the fuzz targets, so that they are linted and cannot rot. Only one that is instrumented for
# libFuzzer links them.
c2l_sources(shared_sources harness mutation)
add_library(fuzz_support STATIC ${shared_sources})
target_link_libraries(fuzz_support PUBLIC caffe2_lite_engine onnx::proto PkgConfig::libzip)

file(GLOB targets CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  if(C2L_HAS_LIBFUZZER)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE fuzz_support)
endforeach()
