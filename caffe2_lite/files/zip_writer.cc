// The records are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "caffe2_lite/files/zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

// A field that holds its largest value defers to a zip64 record.
constexpr uint64_t kMax16 = 0xffff;
constexpr uint64_t kMax32 = 0xffffffff;

constexpr uint16_t kPlainVersion = 20;
constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kMadeOnUnix = 3 << 8 | kZip64Version;
constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
constexpr uint32_t kReadableFile = 0100644U << 16;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kAlignmentField = 0xd935;  // As Android's zipalign writes it.
constexpr size_t kLocalHeaderSize = 30;

// Builds a record from little-endian fields.
struct Record {
  Record& U16(uint64_t value) { return Integer(std::min(value, kMax16), 2); }
  Record& U32(uint64_t value) { return Integer(std::min(value, kMax32), 4); }
  Record& U64(uint64_t value) { return Integer(value, 8); }
  Record& Integer(uint64_t value, size_t size) { return Bytes({reinterpret_cast<const char*>(&value), size}); }
  Record& Bytes(std::string_view more) {
    bytes += more;
    return *this;
  }

  std::string bytes;
};

struct Entry {
  std::string_view name;
  uint64_t offset;
  uint64_t size = 0;
  uint32_t crc = 0;
};

// What an entry's two headers have in common.
std::string SharedFields(const Entry& entry, size_t extra_size) {
  Record record;
  record.U16(std::max(entry.size, entry.offset) >= kMax32 ? kZip64Version : kPlainVersion).U16(kUtf8Names);
  record.U16(0 /* method */).U16(0 /* time */).U16(kFirstOfJanuary1980);
  return record.U32(entry.crc).U32(entry.size).U32(entry.size).U16(entry.name.size()).U16(extra_size).bytes;
}

std::string Zip64Field(uint64_t size, uint64_t offset) {
  Record values;
  if (size >= kMax32) values.U64(size).U64(size);
  if (offset >= kMax32) values.U64(offset);
  return values.bytes.empty() ? "" : Record().U16(kZip64Field).U16(values.bytes.size()).Bytes(values.bytes).bytes;
}

std::string LocalHeader(const Entry& entry) {
  Record extra{Zip64Field(entry.size, /*offset=*/0)};
  const uint64_t end = entry.offset + kLocalHeaderSize + entry.name.size() + extra.bytes.size() + 3 * sizeof(uint16_t);
  const std::string padding(-end % kAlignment, '\0');
  extra.U16(kAlignmentField).U16(sizeof(uint16_t) + padding.size()).U16(kAlignment).Bytes(padding);
  return StrCat("PK\3\4", SharedFields(entry, extra.bytes.size()), entry.name, extra.bytes);
}

std::string DirectoryHeader(const Entry& entry) {
  const std::string extra = Zip64Field(entry.size, entry.offset);
  Record record{"PK\1\2"};
  record.U16(kMadeOnUnix).Bytes(SharedFields(entry, extra.size()));
  record.U16(0 /* comment size */).U16(0 /* disk */).U16(0 /* internal attributes */).U32(kReadableFile);
  return record.U32(entry.offset).Bytes(entry.name).Bytes(extra).bytes;
}

std::string EndOfDirectory(uint64_t entries, uint64_t offset, uint64_t size) {
  Record record;
  if (entries >= kMax16 || offset >= kMax32 || size >= kMax32) {
    record.Bytes("PK\6\6").U64(44 /* size of the rest */).U16(kMadeOnUnix).U16(kZip64Version).U64(0 /* two disks */);
    record.U64(entries).U64(entries).U64(size).U64(offset);
    record.Bytes("PK\6\7").U32(0 /* disk */).U64(offset + size).U32(1 /* disks */);
  }
  record.Bytes("PK\5\6").U32(0 /* two disks */).U16(entries).U16(entries).U32(size).U32(offset);
  return record.U16(0 /* comment size */).bytes;
}

}  // namespace

void ZipWriter::Add(const std::string& name, const std::vector<std::string_view>& pieces) {
  C2L_CHECK(!name.empty() && name.size() < kMax16, "a zip entry's name cannot have ", name.size(), " bytes");
  C2L_CHECK(names_.insert(name).second, "the zip archive already has an entry named ", Quoted(name));
  Entry entry{name, file_.size()};
  for (const std::string_view piece : pieces) {
    entry.size += piece.size();
    // Given a null pointer, zlib starts the checksum afresh.
    if (!piece.empty()) entry.crc = crc32_z(entry.crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  file_.Write(LocalHeader(entry));
  for (const std::string_view piece : pieces) file_.Write(piece);
  directory_ += DirectoryHeader(entry);
}

void ZipWriter::Commit() {
  const uint64_t offset = file_.size();
  file_.Write(directory_);
  file_.Write(EndOfDirectory(names_.size(), offset, directory_.size()));
  file_.Commit();
}

}  // namespace caffe2_lite
