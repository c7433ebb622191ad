find_package(gflags REQUIRED)
pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
c2l_bundles(core libcrypto openssl/evp.h OF PkgConfig::libcrypto)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
c2l_bundles(core libedit histedit.h OF PkgConfig::libedit)

c2l_sources(sources .)
add_executable(c2l ${sources})
target_compile_definitions(c2l PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_libraries(c2l PRIVATE caffe2_lite_engine caffe2_lite_server gflags glog::glog nlohmann_json::nlohmann_json
                                  PkgConfig::libcrypto PkgConfig::libedit)
c2l_build_devices_with(c2l)
