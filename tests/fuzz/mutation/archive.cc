#include "tests/fuzz/mutation/archive.h"

#include <onnx/onnx_pb.h>
#include <zip.h>

#include <memory>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "caffe2_lite/workspace.pb.h"
#include "tests/fuzz/mutation/bytes.h"
#include "tests/fuzz/mutation/fields.h"

namespace caffe2_lite::fuzz {
namespace {

struct Entry {
  std::string name;
  std::string content;
};

std::vector<Entry> Unpack(std::string_view archive) try {
  constexpr uint64_t kLargestEntry = 1 << 16;
  ZipReader reader(CopyBytes(archive));
  std::vector<Entry> entries;
  for (const ZipReader::Entry& entry : reader.entries()) {
    if (entry.size <= kLargestEntry) entries.push_back({entry.name, std::string(AsChars(reader.Read(entry)))});
  }
  return entries;
} catch (const Error&) {
  return {};
}

std::string Pack(const std::vector<Entry>& entries, Dice& dice) {
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  zip_source_keep(buffer.get());  // Closing the archive frees it once.
  zip_t* const zip = zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr);
  for (const Entry& entry : entries) {
    zip_source_t* const content = zip_source_buffer(zip, entry.content.data(), entry.content.size(), 0);
    const zip_int64_t index = zip_file_add(zip, entry.name.c_str(), content, 0);
    if (index < 0) {
      zip_source_free(content);
    } else {
      zip_set_file_compression(zip, index, dice.OneIn(8) ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 1);
    }
  }
  if (zip_close(zip) != 0) zip_discard(zip);
  zip_stat_t stat;
  if (zip_source_stat(buffer.get(), &stat) != 0 || zip_source_open(buffer.get()) != 0) return {};
  std::string archive(stat.size, '\0');
  zip_source_read(buffer.get(), archive.data(), archive.size());
  return archive;
}

// The message that an entry of this name holds, or null.
std::unique_ptr<Message> MessageOf(std::string_view name) {
  if (name.ends_with(".onnx") || name.ends_with("__MODEL_PROTO")) return std::make_unique<onnx::ModelProto>();
  if (name.ends_with("_net.pb")) return std::make_unique<NetDef>();
  if (name.ends_with("workspace.pb")) return std::make_unique<SavedWorkspaceProto>();
  return nullptr;
}

}  // namespace

std::string MutateArchive(std::string_view archive, Dice& dice) {
  if (dice.OneIn(3)) return {};
  std::vector<Entry> entries = Unpack(archive);
  if (entries.empty()) return {};
  // A second draw favours the messages.
  Entry* entry = &dice.Pick(entries);
  if (MessageOf(entry->name) == nullptr) entry = &dice.Pick(entries);
  switch (dice.Below(16)) {
    case 0: entries.erase(entries.begin() + dice.Below(entries.size())); break;
    case 1: entry->content.swap(dice.Pick(entries).content); break;
    case 2: MutateBytes(entry->name); break;
    case 3: entries.push_back({dice.Pick(entries).name + "/" + entry->name, entry->content}); break;
    default:
      if (const std::unique_ptr<Message> message = MessageOf(entry->name)) {
        MutateSerialized(entry->content, *message, dice);
      } else {
        MutateBytes(entry->content);
      }
  }
  return Pack(entries, dice);
}

}  // namespace caffe2_lite::fuzz
