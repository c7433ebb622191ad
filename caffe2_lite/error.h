#pragma once

#include <stdexcept>

namespace caffe2_lite {

// Thrown for a bad model, a bad input or a bad request. The message names the culprit.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Thrown when a deadline or the time limit has passed, or a call was cancelled.
class Interrupted : public Error {
 public:
  using Error::Error;
};

}  // namespace caffe2_lite
