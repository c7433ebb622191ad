// A pair of nets as NetDef files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "caffe2_lite/files/file_set.h"
#include "caffe2_lite/net/net_proto.h"

namespace caffe2_lite {

class ZipWriter;

struct NetFiles {
  std::string_view init;
  std::string_view predict;
  bool is_text;
  // A net whose tensors take more than this keeps the large ones in a data file.
  size_t inline_limit;
};

// Protobuf stops at 2 GB, and text takes about eight times the room and far longer to parse.
constexpr NetFiles kBinaryNetFiles = {"init_net.pb", "predict_net.pb", false, size_t{1} << 30};
constexpr NetFiles kTextNetFiles = {"init_net.pbtxt", "predict_net.pbtxt", true, size_t{16} << 20};

NetPair ReadNets(FileSet& files, const NetFiles& form);

// Throws if the net is too large for protobuf.
std::string SerializeNet(const NetDef& def, bool is_text);

// Whether WriteNets has committed to new nets that do not have their names yet. ReadNets then reads those.
bool IsBeingReplaced(const FileSet& files, const NetFiles& form);

// Replaces the nets and their data as a whole, wherever it is killed and whoever reads or writes them meanwhile.
void WriteNets(const NetPair& nets, const std::filesystem::path& folder, const NetFiles& form);

// Gives each large tensor an entry of its own, named `folder` and a number. The archive must outlive the result.
ExternalWriter ArchiveWriter(ZipWriter& zip, std::string folder);
// The files must outlive the result.
ExternalReader FileReader(FileSet& files);

// Binary nets, with their large tensors in entries of their own.
void WriteNets(const NetPair& nets, ZipWriter& zip);

}  // namespace caffe2_lite
