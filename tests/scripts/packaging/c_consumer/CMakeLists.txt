# A user's project that has no C++ compiler.
cmake_minimum_required(VERSION 3.25)
project(c_consumer LANGUAGES C)

find_package(caffe2_lite 0.1 REQUIRED)
add_executable(c_program "${EXAMPLES}/c_program.c")
target_link_libraries(c_program PRIVATE caffe2_lite::caffe2_lite)
