add_custom_target(plugins)

# c2l_add_plugin(NAME SOURCE...) builds plugins/libNAME.so. It sees only the public headers, and links to nothing of ours.
function(c2l_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_BINARY_DIR}/include")
  target_link_options(${name} PRIVATE ${C2L_NO_UNDEFINED})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/plugins" C_VISIBILITY_PRESET hidden
                                           CXX_VISIBILITY_PRESET hidden)
  add_dependencies(plugins ${name})
endfunction()

c2l_add_plugin(batch_matmul_v2 batch_matmul_v2/batch_matmul_v2.cc)

c2l_sources(sources sparse_conv)
c2l_add_plugin(sparse_conv ${sources})
target_compile_options(sparse_conv PRIVATE -O3) # It vectorises the loops over rows.

pkg_check_modules(codecs QUIET IMPORTED_TARGET libjpeg libopenjp2 libpng libtiff-4 libwebp stb)
if(codecs_FOUND)
  c2l_sources(sources image_decoder)
  c2l_add_plugin(image_decoder ${sources})
  target_link_libraries(image_decoder PRIVATE PkgConfig::codecs)
  c2l_bundles(plugins libjpeg jpeglib.h OF PkgConfig::codecs)
  c2l_bundles(plugins libopenjp2 openjpeg.h OF PkgConfig::codecs)
  c2l_bundles(plugins libpng png.h OF PkgConfig::codecs)
  c2l_bundles(plugins libtiff tiffio.h OF PkgConfig::codecs)
  c2l_bundles(plugins libwebp webp/decode.h OF PkgConfig::codecs)
  c2l_bundles(plugins libstb stb_image.h OF PkgConfig::codecs)
else()
  message(STATUS "The ImageDecoder plug-in is left out, since not all of its codec libraries were found")
endif()
