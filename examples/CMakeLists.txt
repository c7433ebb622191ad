add_executable(read_digits digits/read_digits.cc)
target_link_libraries(read_digits PRIVATE caffe2_lite::caffe2_lite)
