#include "predictor/model_files/saved_workspace.h"

#include <climits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "caffe2_lite/files/zip_writer.h"
#include "caffe2_lite/net/tensor_proto.h"
#include "caffe2_lite/workspace.pb.h"
#include "onnx_import/parse_message.h"
#include "predictor/model_files/model_source.h"

namespace caffe2_lite {
namespace {

using BlobProtos = google::protobuf::RepeatedPtrField<SavedBlobProto>;

constexpr const char* kWorkspaceFile = "workspace.pb";

void Encode(const Blob& blob, const EncodeOptions& options, SavedBlobProto& proto) {
  if (blob.is_tensor()) {
    *proto.mutable_tensor() = ToProto(blob.tensor(), options);
  } else if (blob.kind() == Blob::Kind::kMap) {
    *proto.mutable_map()->mutable_keys() = ToProto(blob.map().keys, options);
    *proto.mutable_map()->mutable_values() = ToProto(blob.map().values, options);
  } else if (blob.kind() == Blob::Kind::kSequence) {
    SavedBlobProto::Sequence& sequence = *proto.mutable_sequence();
    for (const Blob& element : blob.sequence()) Encode(element, options, *sequence.add_element());
  }
}

void Encode(const BlobMap& blobs, const EncodeOptions& options, BlobProtos& protos) {
  for (const auto& [name, blob] : blobs) {
    SavedBlobProto& proto = *protos.Add();
    proto.set_name(name);
    Encode(blob, options, proto);
  }
}

Blob Decode(const SavedBlobProto& proto, const ExternalReader& external) {
  const auto tensor = [&](const TensorProto& stored) { return FromProto(stored, external).Clone(); };
  if (proto.has_tensor()) return tensor(proto.tensor());
  if (proto.has_map()) return Blob(Blob::Map{tensor(proto.map().keys()), tensor(proto.map().values())});
  if (!proto.has_sequence()) return {};
  Blob::Sequence sequence;
  for (const SavedBlobProto& element : proto.sequence().element()) sequence.push_back(Decode(element, external));
  return Blob(std::move(sequence));
}

BlobMap Decode(const BlobProtos& protos, const ExternalReader& external) {
  BlobMap blobs;
  for (const SavedBlobProto& proto : protos) {
    C2L_CHECK(blobs.emplace(proto.name(), Decode(proto, external)).second, "it holds ", Quoted(proto.name()), " twice");
  }
  return blobs;
}

// Null unless it is a saved workspace or stream.
std::unique_ptr<FileSet> OpenWorkspace(const ByteRange& bytes) {
  std::unique_ptr<FileSet> files = IsZip(bytes) ? OpenArchive(bytes) : nullptr;
  return files != nullptr && files->Contains(kWorkspaceFile) ? std::move(files) : nullptr;
}

// A slip of the hand must not cost the model or an input.
void CheckMayReplace(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  const ByteRange bytes = OpenFile(path);
  C2L_CHECK(bytes.size() == 0 || OpenWorkspace(bytes) != nullptr, Quoted(path.string()),
            " exists and is no saved workspace or stream; remove it or choose another name");
}

}  // namespace

void WriteWorkspace(const SavedWorkspace& workspace, const std::filesystem::path& path) {
  CheckMayReplace(path);
  CreateFolder(path.parent_path());
  ZipWriter zip(path);
  AddArchiveVersion(zip);
  if (workspace.nets) WriteNets(*workspace.nets, zip);

  const EncodeOptions options = {.external = ArchiveWriter(zip, "blobs/")};
  SavedWorkspaceProto proto;
  proto.set_format_version(kWorkspaceFormatVersion);
  Encode(workspace.fed, options, *proto.mutable_fed());
  Encode(workspace.computed, options, *proto.mutable_computed());
  if (workspace.stream) {
    SavedStreamProto& stream = *proto.mutable_stream();
    for (const auto& [output, input] : workspace.stream->options.carry) {
      SavedStreamProto::Carry& carry = *stream.add_carry();
      carry.set_output(output);
      carry.set_input(input);
    }
    stream.set_architecture(workspace.stream->architecture);
    Encode(workspace.stream->state, options, *stream.mutable_state());
  }
  C2L_CHECK(proto.ByteSizeLong() <= INT_MAX, "the strings and small tensors exceed protobuf's limit of 2 GB");
  zip.Add(kWorkspaceFile, {proto.SerializeAsString()});
  zip.Commit();
}

SavedWorkspace ReadWorkspace(const std::filesystem::path& path, bool with_nets) try {
  const ByteRange bytes = OpenFile(path);
  const std::unique_ptr<FileSet> files = OpenWorkspace(bytes);
  C2L_CHECK(files != nullptr, "it is no saved workspace or stream");
  SavedWorkspaceProto proto;
  C2L_CHECK(ParseMessage(AsChars(files->Read(kWorkspaceFile)), proto) && proto.format_version() >= 1, kWorkspaceFile,
            " is truncated or corrupt");
  C2L_CHECK(proto.format_version() <= kWorkspaceFormatVersion, ErrorCode::kUnsupported, "it has format version ",
            proto.format_version(), ", but this release reads up to ", kWorkspaceFormatVersion);

  const ExternalReader external = FileReader(*files);
  SavedWorkspace workspace = {.fed = Decode(proto.fed(), external), .computed = Decode(proto.computed(), external)};
  if (proto.has_stream()) {
    SavedStream stream = {{}, Decode(proto.stream().state(), external), proto.stream().architecture()};
    for (const SavedStreamProto::Carry& carry : proto.stream().carry())
      stream.options.carry[carry.output()] = carry.input();
    workspace.stream = std::move(stream);
  }
  if (with_nets && ChooseGraphFile(*files)) workspace.nets = FindModel(bytes).Load({});
  return workspace;
} catch (const Error& error) {
  Fail("cannot restore ", Quoted(path.string()), ": ", error);
}

}  // namespace caffe2_lite
