#include "predictor/model_files/model_io.h"

#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/file_watch.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_writer.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/net/caffe2_dialect.h"
#include "caffe2_lite/operator/registry.h"
#include "onnx_import/archive.h"
#include "operators/caffe2/nets.h"
#include "predictor/model_files/language_config.h"
#include "predictor/model_files/model_source.h"
#include "predictor/model_files/net_files.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

struct LoadedModel {
  ModelSource source;
  NetPair nets;
};

LoadedModel Load(const fs::path& path, const Options& options, std::vector<Error>* problems = nullptr) try {
  LoadedModel model;
  ReadingModel([&] {
    if (problems != nullptr) problems->clear();
    model.source = FindModel(path, options.map_weights ? FileAccess::kMap : FileAccess::kRead);
    model.nets = model.source.Load(options, problems);
    AttachLanguageConfig(model.source, model.nets.predict);
  });
  return model;
} catch (const Error& error) {
  Fail("cannot load ", Quoted(path.string()), ": ", error);
}

void WriteArchive(const fs::path& path, FunctionRef<void(ZipWriter&)> add_model) {
  CreateFolder(path.parent_path());
  ZipWriter zip(path);
  AddArchiveVersion(zip);
  add_model(zip);
  zip.Commit();
}

// A folder stands for one model, so the nets must not be hidden by another that is there. Their source may stay.
void CheckNotHidden(const fs::path& folder, const NetFiles& form, const ModelSource& source) {
  const std::optional<std::string> present = ChooseGraphFile(*OpenFolder(folder));
  if (!present || !Precedes(*present, form.predict)) return;
  std::error_code ignored;
  C2L_CHECK(fs::equivalent(folder / *present, source.path, ignored), Quoted(folder.string()), " holds ", *present,
            ", which would be loaded instead of the new nets; remove it or choose another folder");
}

void WriteFolder(const LoadedModel& model, const fs::path& folder, const NetFiles& form) {
  CreateFolder(folder);
  CheckNotHidden(folder, form, model.source);
  WriteNets(model.nets, folder, form);
}

}  // namespace

void ReadingModel(FunctionRef<void()> read) try { RetryWhileFilesChange(read); } catch (const Error& error) {
  if (error.code() != ErrorCode::kInvalidInput) throw;
  Fail(ErrorCode::kInvalidModel, error);
}

NetPair LoadModel(const fs::path& path, const Options& options) { return Load(path, options).nets; }

NetPair LoadModel(const SharedBytes& bytes, const Options& options) try {
  const ModelSource source = FindModel(bytes);
  NetPair nets = source.Load(options);
  AttachLanguageConfig(source, nets.predict);
  return nets;
} catch (const Error& error) {
  Fail("cannot load the buffer: ", error);
}

NetPair LoadModel(std::span<const std::byte> bytes, const Options& options) {
  return LoadModel(CopyBytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), options);
}

void DetachFromFiles(const Net& net) {
  for (const Op& op : net.ops) {
    CheckInterrupt();
    for (const auto& [_, value] : op.args) {
      if (const auto* const tensor = std::get_if<Tensor>(&value)) DetachFromFile(*tensor);
    }
    for (const Net* subnet : SubnetsOf(op)) DetachFromFiles(*subnet);
  }
}

ReadModel LoadModelToRead(const fs::path& path, const Options& options) {
  ReadModel read;
  auto [source, nets] = Load(path, options, &read.problems);
  read.nets = LowerCaffe2(std::move(nets), &read.problems);
  read.files = {source.path.empty() ? path : source.path};
  if (source.nets == nullptr) return read;
  if (!source.path.empty()) {
    read.files = {source.path.parent_path() / source.nets->init, source.path.parent_path() / source.nets->predict};
  }
  for (const Net* net : {&read.nets.init, &read.nets.predict}) {
    for (size_t position = 0; position < net->ops.size(); ++position) {
      try {
        if (!IsCaffe2(net->ops[position])) Registry::Global().Validate(net->ops[position]);
      } catch (const Error& error) {
        read.problems.push_back(MakeError(Locate(*net, position), ": ", error));
      }
    }
  }
  return read;
}

void SaveArchive(const NetPair& nets, const fs::path& path) {
  WriteArchive(path, [&](ZipWriter& zip) { WriteNets(nets, zip); });
}

void ConvertModel(const fs::path& from, const fs::path& to, ModelFormat format, const Options& options) {
  RetryWhileFilesChange([&] {
    const LoadedModel model = Load(from, options);
    switch (format) {
      case ModelFormat::kNets: return WriteFolder(model, to, kBinaryNetFiles);
      case ModelFormat::kTextNets: return WriteFolder(model, to, kTextNetFiles);
      case ModelFormat::kZip:
        if (model.source.nets != nullptr) return SaveArchive(model.nets, to);
        return WriteArchive(to, [&](ZipWriter& zip) { ArchiveOnnx(model.source.onnx, model.source.files.get(), zip); });
    }
  });
}

}  // namespace caffe2_lite
