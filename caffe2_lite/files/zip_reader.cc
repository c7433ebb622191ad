#include "caffe2_lite/files/zip_reader.h"

#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>
#include <unordered_set>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/mapping.h"

namespace caffe2_lite {
namespace {

// Serves the archive's bytes to libzip, and notes where it reads: it has no call that tells where an entry's data lie.
struct Source {
  explicit Source(ByteRange archive) : bytes(std::move(archive)) { zip_error_init(&error); }
  ~Source() { zip_error_fini(&error); }

  static zip_int64_t Serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Source& source = *static_cast<Source*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN: source.position = 0; return 0;
      case ZIP_SOURCE_READ: return source.Read(data, length);
      case ZIP_SOURCE_SEEK: return source.Seek(data, length);
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(source.position);
      case ZIP_SOURCE_STAT: return source.Stat(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&source.error, data, length);
      default: return 0;  // Closing and freeing.
    }
  }

  // No exception may pass through libzip.
  zip_int64_t Read(void* data, size_t length) try {
    const size_t count = std::min(length, bytes.size() - position);
    bytes.Slice(position, count).CopyTo(data);
    last_read = std::exchange(position, position + count);
    return static_cast<zip_int64_t>(count);
  } catch (const std::exception&) {
    zip_error_set(&error, ZIP_ER_READ, 0);
    return -1;
  }

  zip_int64_t Seek(void* data, size_t length) {
    const zip_int64_t offset = zip_source_seek_compute_offset(position, bytes.size(), data, length, &error);
    if (offset < 0) return -1;
    position = offset;
    return 0;
  }

  zip_int64_t Stat(zip_stat_t& stat) const {
    zip_stat_init(&stat);
    stat.size = bytes.size();
    stat.valid = ZIP_STAT_SIZE;
    return sizeof(stat);
  }

  ByteRange bytes;
  size_t position = 0;
  size_t last_read = 0;
  zip_error_t error = {};
};

}  // namespace

class ZipReader::Archive {
 public:
  explicit Archive(ByteRange bytes) : source_(std::move(bytes)) {
    zip_source_t* const source = zip_source_function_create(Source::Serve, &source_, &source_.error);
    if (source != nullptr) zip_ = zip_open_from_source(source, ZIP_RDONLY, &source_.error);
    if (zip_ != nullptr) return;
    zip_source_free(source);
    Fail("the zip archive is truncated or corrupt (", zip_error_strerror(&source_.error), ")");
  }
  ~Archive() { zip_discard(zip_); }

  uint64_t size() const { return zip_get_num_entries(zip_, 0); }

  zip_stat_t Stat(uint64_t index) const {
    zip_stat_t stat;
    C2L_CHECK(zip_stat_index(zip_, index, 0, &stat) == 0, "the zip archive is corrupt (", zip_strerror(zip_), ")");
    return stat;
  }

  // The checksum confirms both the data and their position. Without a match, Inflate finds out what is wrong.
  std::optional<ByteRange> ViewInPlace(const zip_stat_t& entry) {
    if (entry.comp_method != ZIP_CM_STORE || entry.encryption_method != ZIP_EM_NONE) return std::nullopt;
    char first = 0;
    if (zip_fread(Open(entry).get(), &first, 1) != 1) return std::nullopt;
    if (entry.size > source_.bytes.size() - source_.last_read) return std::nullopt;
    ByteRange view = source_.bytes.Slice(source_.last_read, entry.size);
    if (Checksum(view) != entry.crc) return std::nullopt;
    return view;
  }

  // Leaves no page of a mapped archive in the process.
  static uLong Checksum(const ByteRange& bytes) {
    const size_t step = bytes.in_memory() != nullptr ? size_t{4} << 20 : size_t{256} << 10;
    uLong crc = 0;
    for (size_t at = 0; at < bytes.size(); at += step) {
      const SharedBytes part = bytes.Slice(at, std::min(step, bytes.size() - at)).Load();
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data.get()), part.size);
      ReleasePages(part);
    }
    return crc;
  }

  SharedBytes Inflate(const zip_stat_t& entry) {
    const size_t limit = CurrentLimits().inflated_bytes;
    C2L_CHECK(entry.size <= limit - std::min(limit, inflated_), ErrorCode::kResource, "its ", entry.size,
              " bytes would inflate the archive beyond the limit of ", limit);
    inflated_ += entry.size;
    const File file = Open(entry);
    const auto read = [&](void* to, uint64_t count) {
      CheckInterrupt();
      const zip_int64_t got = zip_fread(file.get(), to, std::min(count, kLargestRead));
      C2L_CHECK(got >= 0, "it is corrupt (", zip_file_strerror(file.get()), ")");
      return got;
    };
    const auto buffer = std::static_pointer_cast<std::byte>(AllocateHost(entry.size));
    for (uint64_t done = 0; done < entry.size;) {
      const zip_int64_t got = read(buffer.get() + done, entry.size - done);
      C2L_CHECK(got > 0, "it is corrupt: it ends after ", done, " of its ", entry.size, " bytes");
      done += got;
    }
    char excess = 0;  // libzip compares the checksum when it meets the end.
    C2L_CHECK(read(&excess, 1) == 0, "it is corrupt: it goes on after its ", entry.size, " bytes");
    return {buffer, entry.size};
  }

 private:
  using File = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

  static constexpr uint64_t kLargestRead = uint64_t{1} << 24;

  File Open(const zip_stat_t& entry) {
    File file(zip_fopen_index(zip_, entry.index, 0), zip_fclose);
    C2L_CHECK(file != nullptr, zip_strerror(zip_));
    return file;
  }

  Source source_;
  zip_t* zip_ = nullptr;
  size_t inflated_ = 0;
};

bool IsZip(const ByteRange& bytes) {
  const std::string head = bytes.Head(4);
  return head == "PK\3\4" || head == "PK\5\6";
}

ZipReader::ZipReader(ByteRange archive) : archive_(std::make_unique<Archive>(std::move(archive))) {
  std::unordered_set<std::string_view> names;
  for (uint64_t index = 0; index < archive_->size(); ++index) {
    const zip_stat_t stat = archive_->Stat(index);
    const std::string_view name = stat.name;
    if (stat.size == 0 && (name.ends_with('/') || name.ends_with('\\'))) continue;
    C2L_CHECK(names.insert(name).second, "the zip archive has two entries named ", Quoted(name));
    entries_.push_back({std::string(name), stat.size, index});
  }
}

ZipReader::~ZipReader() = default;

ByteRange ZipReader::Open(const Entry& entry) {
  try {
    const zip_stat_t stat = archive_->Stat(entry.index);
    const std::optional<ByteRange> view = archive_->ViewInPlace(stat);
    return view ? *view : archive_->Inflate(stat);
  } catch (const Error& error) {
    Fail("cannot read the zip entry ", Quoted(entry.name), ": ", error);
  }
}

}  // namespace caffe2_lite
