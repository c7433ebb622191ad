// The bytes of HTTP/1.1, in and out. It knows nothing of sockets, so that it can be fuzzed.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

// Reads one request, in pieces as they arrive. After it has thrown, nothing more can be read from that connection.
class RequestReader {
 public:
  // The body is counted against `pool` as it arrives, and not as it is announced.
  RequestReader(size_t max_body, MemoryPool& pool);
  ~RequestReader();

  // Returns how many bytes it has used. The rest must be offered again, with more.
  size_t Read(std::string_view bytes);

  bool is_done() const;
  // Whether Take, or the decoding of what it gives, may take long.
  bool is_large() const;
  Request Take();

  // These are false until the header has been read.
  bool awaits_continue() const;  // The client holds the body back until it gets "100 Continue".
  bool keeps_alive() const;
  bool is_head() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

// The status line and the header fields, up to the blank line.
std::string FormatHeader(const Response& response, bool keep_alive);

}  // namespace caffe2_lite::server
