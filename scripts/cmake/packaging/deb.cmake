# The Debian packages that `cpack` makes. The engine's needs neither the codecs of the plug-ins nor NVIDIA's libraries.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME caffe2-lite)
set(CPACK_PACKAGE_CONTACT "The caffe2_lite developers")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/require_notices.cmake")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_CORE_PACKAGE_NAME ${CPACK_PACKAGE_NAME})
set(CPACK_DEBIAN_CORE_DESCRIPTION "The library, its headers and the c2l command.")
# Besides what dpkg-shlibdeps finds: the headers that net.pb.h includes.
set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS "libprotobuf-dev")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)

set(CPACK_DEBIAN_PLUGINS_DESCRIPTION "Custom operators: ImageDecoder, sparse convolution and BatchMatMulV2.")
set(CPACK_DEBIAN_PLUGINS_PACKAGE_DEPENDS "${CPACK_PACKAGE_NAME} (>= ${PROJECT_VERSION})")

# NVIDIA's libraries are installed in too many ways to depend on one.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA device. It needs the libraries of CUDA ${CUDAToolkit_VERSION_MAJOR} and cuDNN 9.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "${CPACK_PACKAGE_NAME} (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)

include(CPack)
