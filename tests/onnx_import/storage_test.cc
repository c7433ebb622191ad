// Tensors' bytes: in messages, in files and in archives.
#include <sys/stat.h>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/files/file_set.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "caffe2_lite/files/zip_writer.h"
#include "onnx_import/import.h"
#include "onnx_import/sparse_tensor.h"
#include "onnx_import/tensor_proto.h"
#include "tests/support/onnx_files.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

onnx::TensorProto Header(DType dtype, const Shape& shape) {
  onnx::TensorProto proto;
  proto.set_data_type(static_cast<int>(dtype));
  proto.mutable_dims()->Add(shape.begin(), shape.end());
  return proto;
}

onnx::TensorProto WithInt32s(DType dtype, const Shape& shape, const std::vector<int32_t>& values) {
  onnx::TensorProto proto = Header(dtype, shape);
  proto.mutable_int32_data()->Add(values.begin(), values.end());
  return proto;
}

std::string MemoryOf(const Tensor& tensor) { return {static_cast<const char*>(tensor.raw_data()), tensor.nbytes()}; }

bool LiesIn(const void* data, const SharedBytes& bytes) {
  return std::less_equal<const void*>()(bytes.data.get(), data) &&
         std::less<const void*>()(data, bytes.data.get() + bytes.size);
}

TEST(OnnxTensor, ReadsNarrowTypesFromInt32Data) {
  const auto memory = [](DType dtype, int64_t size, const std::vector<int32_t>& values) {
    return MemoryOf(FromOnnx(WithInt32s(dtype, {size}, values)));
  };
  EXPECT_EQ(memory(DType::kInt8, 2, {-2, 3}), "\xfe\x03");
  EXPECT_EQ(memory(DType::kBool, 2, {0, 2}), "\x00\x01"s);
  EXPECT_EQ(memory(DType::kFloat16, 2, {0xbc00, -0x4400}), "\x00\xbc\x00\xbc"s);
  EXPECT_EQ(memory(DType::kFloat8E5M2, 1, {0xc0}), "\xc0");
  EXPECT_EQ(memory(DType::kInt4, 3, {0x8f, 0x07}), "\xff\xf8\x07");
  EXPECT_EQ(memory(DType::kFloat4E2M1, 3, {0x8f, 0x07}), "\x0f\x08\x07");
  EXPECT_EQ(memory(DType::kInt2, 5, {0b11'10'01'00, 0b01}), "\x00\x01\xfe\xff\x01"s);
  EXPECT_EQ(memory(DType::kUInt2, 4, {0b11'10'01'00}), "\x00\x01\x02\x03"s);
}

TEST(OnnxTensor, ReadsTheOtherTypedFields) {
  onnx::TensorProto complex = Header(DType::kComplex64, {1});
  complex.add_float_data(1);
  complex.add_float_data(2);
  EXPECT_THAT(FromOnnx(complex), TensorEq(Tensor::FromValues<std::complex<float>>({1}, {{1, 2}})));
  onnx::TensorProto wide = Header(DType::kUInt32, {});
  wide.add_uint64_data(4'000'000'000);
  EXPECT_THAT(FromOnnx(wide), TensorEq(Tensor::FromValues<uint32_t>({}, {4'000'000'000})));
  const Tensor strings = Tensor::FromValues<std::string>({2}, {"", "a\0b"s});
  EXPECT_THAT(FromOnnx(ToOnnx(strings)), TensorEq(strings));
}

TEST(OnnxTensor, RawDataOfEveryTypeComesBackUnchanged) {
  for (int number = 1; number <= kLastDType; ++number) {
    const DType dtype = DTypeFromNumber(number);
    if (dtype == DType::kString) continue;
    onnx::TensorProto proto = Header(dtype, {2, 4});
    proto.set_raw_data(std::string(RawDataSize(proto), dtype == DType::kBool ? '\1' : '\x9c'));
    EXPECT_EQ(ToOnnx(FromOnnx(proto)).SerializeAsString(), proto.SerializeAsString()) << DTypeName(dtype);
    EXPECT_EQ(FromOnnx(Header(dtype, {3, 0})).shape(), Shape({3, 0}));
  }
}

TEST(OnnxTensor, RefusesDataThatDoNotFit) {
  const auto error = [](const onnx::TensorProto& proto) { return ErrorOf([&] { FromOnnx(proto); }); };
  EXPECT_EQ(error(WithInt32s(DType::kInt32, {3}, {1, 2})), "int32[3] needs 3 values but has 2");
  EXPECT_EQ(error(WithInt32s(DType::kFloat32, {1}, {1})), "float32[1] needs 1 values but has 0");
  EXPECT_EQ(error(WithInt32s(DType::kInt8, {1}, {300})), "the stored value 300 does not fit int8");
  EXPECT_THAT(error(Header(DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40})), HasSubstr("overflow"));
  EXPECT_THAT(error(Header(DType::kUndefined, {})), HasSubstr("no element type"));
}

TEST(OnnxTensor, SparseIndicesAreFlatOrRows) {
  const Tensor values = Floats({2}, {7, 8});
  const Tensor dense = Floats({2, 3}, {0, 7, 0, 0, 0, 8});
  EXPECT_THAT(Densify({2, 3}, Int64s({2}, {1, 5}), values), TensorEq(dense));
  EXPECT_THAT(Densify({2, 3}, Int64s({2, 2}, {0, 1, 1, 2}), values), TensorEq(dense));
  const auto error = [&](const Tensor& indices) { return ErrorOf([&] { Densify({2, 3}, indices, values); }); };
  EXPECT_THAT(error(Int64s({2, 2}, {0, 3, 1, 2})), HasSubstr("index 3 is out of range"));
  EXPECT_THAT(error(Int64s({2}, {1, 1})), HasSubstr("two sparse values"));
  EXPECT_THAT(error(Int64s({1}, {1})), HasSubstr("must have [2] or [2,2]"));
}

TEST(OnnxTensor, AlignedRawDataStayInTheModelsBytes) {
  onnx::ModelProto model = ParseOnnx(17, "g () => (float[2] w) {}");
  *model.mutable_graph()->add_initializer() = ToOnnx(Floats({2}, {1, 2}), "w");
  int views = 0;
  for (size_t shift = 0; shift < sizeof(float); ++shift) {
    model.set_producer_name(std::string(shift, 'p'));
    const SharedBytes bytes = CopyBytes(model.SerializeAsString());
    const Tensor weight = ImportOnnx(bytes).init.ops[0].args.GetTensor("values");
    EXPECT_THAT(weight, TensorEq(Floats({2}, {1, 2})));
    views += LiesIn(weight.raw_data(), bytes) ? 1 : 0;
  }
  EXPECT_EQ(views, 1);
}

TEST(LoadFile, ReadsSmallAndLargeFilesAndNothingElse) {
  const ScratchFolder folder;
  for (const size_t size : {0, 5, 100'000}) {
    EXPECT_EQ(AsChars(LoadFile(folder.Write("f", std::string(size, 'x')))), std::string(size, 'x'));
  }
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(ErrorOf([&] { LoadFile(folder / "pipe"); }), HasSubstr("not a regular file"));
  EXPECT_THAT(ErrorOf([&] { LoadFile(folder / "absent"); }), HasSubstr("absent\": No such file"));
}

TEST(AtomicFile, LeavesTheOldFileUntilItCommits) {
  const ScratchFolder folder;
  const fs::path path = folder.Write("f", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  AtomicFile(path).Write("abandoned");
  {
    const FileSizeLimit full_disk(4);
    EXPECT_THAT(ErrorOf([&] { WriteFileAtomically(path, "too long"); }), HasSubstr("cannot write"));
  }
  EXPECT_EQ(ReadFile(path), "old");
  WriteFileAtomically(path, "new");
  EXPECT_EQ(ReadFile(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(FileNamesIn(folder.path()), ElementsAre("f"));
  EXPECT_THAT(ErrorOf([&] { WriteFileAtomically(folder.path(), ""); }), HasSubstr("it is a folder"));
}

TEST(Zip, StoredEntriesAreViewsAndDeflatedOnesAreNot) {
  const std::string text(1000, 'a');
  for (const bool deflate : {false, true}) {
    const SharedBytes archive = CopyBytes(MakeZip({{"empty", ""}, {"text", text}}, deflate));
    ZipReader zip(archive);
    EXPECT_EQ(zip.Read(zip.entries()[0]).size, 0);
    const SharedBytes entry = zip.Read(zip.entries()[1]);
    EXPECT_EQ(AsChars(entry), text);
    EXPECT_EQ(LiesIn(entry.data.get(), archive), !deflate);
  }
}

TEST(Zip, DamageNeverGivesOtherData) {
  const std::string text = "the quick brown fox, the quick brown fox";
  for (const bool deflate : {false, true}) {
    const std::string archive = MakeZip({{"text", text}}, deflate);
    size_t refused = 0;
    for (size_t i = 0; i < archive.size(); ++i) {
      EXPECT_THROW(ZipReader(CopyBytes(archive.substr(0, i + 1 < archive.size() ? i + 1 : 4))), Error);
      std::string changed = archive;
      changed[i] ^= 0x10;
      try {
        ZipReader zip(CopyBytes(changed));
        for (const ZipReader::Entry& entry : zip.entries()) EXPECT_EQ(AsChars(zip.Read(entry)), text) << "byte " << i;
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, text.size() / 2);
  }
}

TEST(Zip, WritesAlignedEntries) {
  const ScratchFolder folder;
  ZipWriter writer(folder / "a.zip");
  for (size_t i = 1; i <= kAlignment; ++i) writer.Add(std::string(i, 'n'), {"head", {}, std::string(i, 'x')});
  EXPECT_THAT(ErrorOf([&] { writer.Add("n", {}); }), HasSubstr("already has"));
  writer.Commit();
  const SharedBytes archive = LoadFile(folder / "a.zip");
  ZipReader zip(archive);
  ASSERT_EQ(zip.entries().size(), kAlignment);
  for (const ZipReader::Entry& entry : zip.entries()) {
    const SharedBytes bytes = zip.Read(entry);
    EXPECT_EQ(AsChars(bytes), "head" + std::string(entry.name.size(), 'x'));
    EXPECT_TRUE(LiesIn(bytes.data.get(), archive));
    EXPECT_EQ((bytes.data.get() - archive.data.get()) % kAlignment, 0);
  }
}

TEST(Zip, WritesZip64ForManyEntries) {
  constexpr int kCount = 66'000;
  const ScratchFolder folder;
  ZipWriter writer(folder / "a.zip");
  for (int i = 0; i < kCount; ++i) writer.Add(std::to_string(i), {std::to_string(-i)});
  writer.Commit();
  ZipReader zip(LoadFile(folder / "a.zip"));
  ASSERT_EQ(zip.entries().size(), kCount);
  EXPECT_EQ(AsChars(zip.Read(zip.entries().back())), "-65999");
}

TEST(FileSet, AnArchiveOfOneFolderIsThatFolder) {
  const auto files = OpenArchive(CopyBytes(
      MakeZip({{"__MACOSX/m/._a", ""}, {".DS_Store", ""}, {"m\\a", "1"}, {"./m/sub/b", "2"}, {"m//sub/b", "3"}},
              /*deflate=*/true)));
  EXPECT_EQ(AsChars(files->Read("a")), "1");
  EXPECT_EQ(AsChars(files->Read("./sub/b")), "2");
  EXPECT_EQ(AsChars(files->Read("/sub/b")), "3");
  EXPECT_EQ(files->Read("a").data, files->Read("./a").data);
  EXPECT_FALSE(files->Contains("../.DS_Store"));
}

TEST(FileSet, NoNameLeavesAFolder) {
  const ScratchFolder scratch;
  const fs::path secret = scratch.Write("secret", "s");
  scratch.Write("m/sub/data", "d");
  fs::create_symlink("sub/data", scratch / "m/inside");
  fs::create_symlink("../secret", scratch / "m/outside");
  fs::create_directory_symlink("..", scratch / "m/up");
  const auto files = OpenFolder(scratch / "m");
  for (const std::string name : {"inside", "./sub/../sub/data", "sub\\data"})
    EXPECT_EQ(AsChars(files->Read(name)), "d");
  for (const std::string& name : {"../secret"s, "sub/../../secret"s, secret.string(), "outside"s, "up/secret"s}) {
    EXPECT_THAT(ErrorOf([&] { files->Read(name); }), HasSubstr("outside the model's folder")) << name;
  }
}

}  // namespace
}  // namespace caffe2_lite
