# The rules of `cmake --install`. Every path is relative, so an installed tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(private_folder "${CMAKE_INSTALL_LIBDIR}/caffe2_lite")
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/caffe2_lite")
set(doc_folder "${CMAKE_INSTALL_DATAROOTDIR}/doc/caffe2-lite")

install(
  TARGETS caffe2_lite caffe2_lite_proto
  EXPORT targets
  LIBRARY COMPONENT core
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES ${public_headers} "${generated}/caffe2_lite/net.pb.h" proto/net.proto
        DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/caffe2_lite" COMPONENT core)
set_target_properties(caffe2_lite PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/caffe2_lite")

install(TARGETS caffe2_lite_engine LIBRARY DESTINATION "${private_folder}" COMPONENT core NAMELINK_SKIP)
set_target_properties(caffe2_lite_engine PROPERTIES INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
c2l_install_notices(core "${doc_folder}")

if(C2L_HAS_CUDA)
  install(TARGETS caffe2_lite_cuda LIBRARY DESTINATION "${private_folder}" COMPONENT cuda)
  c2l_install_notices(cuda "${doc_folder}-cuda")
  set_target_properties(caffe2_lite_cuda PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
endif()

if(C2L_BUILD_CLI)
  install(TARGETS c2l RUNTIME COMPONENT core)
  file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(c2l PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries};$ORIGIN/${libraries}/caffe2_lite")
endif()

if(C2L_BUILD_PLUGINS)
  get_target_property(plugins plugins MANUALLY_ADDED_DEPENDENCIES)
  install(TARGETS ${plugins} LIBRARY DESTINATION "${private_folder}/plugins" COMPONENT plugins)
  c2l_install_notices(plugins "${doc_folder}-plugins")
endif()

install(EXPORT targets NAMESPACE caffe2_lite:: FILE caffe2_lite-targets.cmake DESTINATION "${config_folder}" COMPONENT core)
# A program that was written for one release works with every later one.
write_basic_package_version_file(caffe2_lite-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES scripts/cmake/packaging/caffe2_lite-config.cmake "${PROJECT_BINARY_DIR}/caffe2_lite-config-version.cmake"
        DESTINATION "${config_folder}" COMPONENT core)

file(RELATIVE_PATH headers_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(scripts/cmake/packaging/caffe2_lite.pc.in caffe2_lite.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/caffe2_lite.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT core)
