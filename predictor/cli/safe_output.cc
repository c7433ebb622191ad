#include "predictor/cli/safe_output.h"

#include <glog/logging.h>

#include <cstdio>
#include <iostream>
#include <streambuf>
#include <string>

#include "caffe2_lite/base/control_codes.h"

namespace caffe2_lite::cli {
namespace {

bool Write(std::string_view text, std::FILE* file) {
  const std::string escaped = EscapeControlCodes(text, "\n");
  return std::fwrite(escaped.data(), 1, escaped.size(), file) == escaped.size();
}

// Each write is escaped by itself, so one must not end inside a character.
class EscapingBuffer final : public std::streambuf {
 public:
  explicit EscapingBuffer(std::FILE* file) : file_(file) {}

 protected:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    return Write({text, static_cast<size_t>(size)}, file_) ? size : 0;
  }

  int_type overflow(int_type c) override {
    const char character = traits_type::to_char_type(c);
    return c == traits_type::eof() || xsputn(&character, 1) == 1 ? traits_type::not_eof(c) : traits_type::eof();
  }

  int sync() override { return std::fflush(file_); }

 private:
  std::FILE* file_;
};

class EscapingLog final : public google::LogSink {
 public:
  using LogSink::send;

  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& time, const char* message, size_t size) override {
    Write(ToString(severity, file, line, time, message, size) + '\n', stderr);
  }
};

}  // namespace

// The streams and the log outlive main(), so these are never freed.
void EscapeAllOutput(const char* program) {
  std::cout.rdbuf(new EscapingBuffer(stdout));
  std::cerr.rdbuf(new EscapingBuffer(stderr));

  google::InitGoogleLogging(program);
  FLAGS_logtostderr = false;
  FLAGS_stderrthreshold = google::NUM_SEVERITIES;
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(static_cast<google::LogSeverity>(severity), "");
  }
  google::AddLogSink(new EscapingLog());
}

}  // namespace caffe2_lite::cli
