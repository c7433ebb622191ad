# A plug-in sees only the headers that are installed for it, and links to nothing of the engine.
set(plugin_headers dtype.h error.h plugin.h plugin_abi.h)
foreach(header IN LISTS plugin_headers)
  configure_file(caffe2_lite/${header} include/caffe2_lite/${header} COPYONLY)
  install(FILES caffe2_lite/${header} DESTINATION include/caffe2_lite COMPONENT headers)
endforeach()

# c2l_add_plugin(NAME SOURCE...) builds plugins/libNAME.so.
function(c2l_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_BINARY_DIR}/include")
  target_link_options(${name} PRIVATE ${C2L_NO_UNDEFINED})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/plugins" C_VISIBILITY_PRESET hidden
                                           CXX_VISIBILITY_PRESET hidden)
endfunction()
