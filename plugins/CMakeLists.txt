add_custom_target(plugins)

c2l_add_plugin(batch_matmul_v2 batch_matmul_v2/batch_matmul_v2.cc)

c2l_sources(sources sparse_conv)
c2l_add_plugin(sparse_conv ${sources})
target_compile_options(sparse_conv PRIVATE -O3) # It vectorises the loops over rows.
add_dependencies(plugins batch_matmul_v2 sparse_conv)

pkg_check_modules(codecs QUIET IMPORTED_TARGET libjpeg libopenjp2 libpng libtiff-4 libwebp stb)
if(codecs_FOUND)
  c2l_sources(sources image_decoder)
  c2l_add_plugin(image_decoder ${sources})
  target_link_libraries(image_decoder PRIVATE PkgConfig::codecs)
  add_dependencies(plugins image_decoder)
else()
  message(STATUS "The ImageDecoder plug-in is left out, since not all of its codec libraries were found")
endif()
