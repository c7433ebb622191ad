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
    # Clang would put the C++ library before the sanitizer's runtime, which must be loaded first.
    target_link_options(${name} PRIVATE -fsanitize=fuzzer -nostdlib++)
    target_link_libraries(${name} PRIVATE stdc++)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE fuzz_support)
  set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON) # It does not pay for one source.
endforeach()
target_link_libraries(http_fuzzer PRIVATE caffe2_lite_server)
target_link_libraries(infer_fuzzer PRIVATE caffe2_lite_server)
