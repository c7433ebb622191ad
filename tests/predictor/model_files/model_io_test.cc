#include "predictor/model_files/model_io.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/zip_reader.h"
#include "onnx_import/tensor_proto.h"
#include "predictor/model_files/net_files.h"
#include "predictor/predictor_access.h"
#include "tests/support/onnx_files.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr int64_t kWidth = 300;  // Enough for a tensor to be stored outside a net.
constexpr std::array kFormats = {ModelFormat::kNets, ModelFormat::kTextNets, ModelFormat::kZip};

Tensor Filled(float value) { return Floats({kWidth}, std::vector<float>(kWidth, value)); }
std::string Raw(float value) { return ToOnnx(Filled(value)).raw_data(); }

// y = (x + w) * k + c. A tensor stands in each place that can hold one, and the two branches have a "k" each.
struct Sample {
  Sample() {
    *model.mutable_graph()->add_initializer() = ToOnnx(Filled(1), "w");
    c() = ToOnnx(Filled(2), "c");
    *branch(0).add_initializer() = ToOnnx(Filled(3), "k");
    *branch(1).add_initializer() = ToOnnx(Filled(4), "k");
  }

  onnx::GraphProto& branch(int i) { return *model.mutable_graph()->mutable_node(2)->mutable_attribute(i)->mutable_g(); }
  onnx::TensorProto& w() { return *model.mutable_graph()->mutable_initializer(0); }
  onnx::TensorProto& c() { return *model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->mutable_t(); }
  onnx::TensorProto& k() { return *branch(0).mutable_initializer(0); }
  std::string bytes() const { return model.SerializeAsString(); }

  onnx::ModelProto model = ParseOnnx(17, R"(
    g (float[batch, 300] x, bool first, float[300] w) => (float[batch, 300] y) {
      c = Constant <value = float {0}> ()
      a = Add(x, w)
      b = If(first) <then_branch = t () => (float[] r) { r = Mul(a, k) },
                     else_branch = e () => (float[] r) { r = Mul(a, k) }>
      y = Add(b, c)
    })");
};

void ExpectSample(const Predictor& predictor) {
  for (const bool first : {true, false}) {
    const TensorMap outputs = predictor.Run({{"x", Filled(9).Reshaped({1, kWidth})}, {"first", Bools({}, {first})}});
    EXPECT_THAT(outputs.at("y"), TensorEq(Filled(first ? 32 : 42).Reshaped({1, kWidth})));
  }
  static const Predictor original = PredictorOf(Sample().model);
  EXPECT_EQ(predictor.inputs(), original.inputs());
  EXPECT_EQ(predictor.outputs(), original.outputs());
}

void ExpectSampleAt(const fs::path& path) {
  SCOPED_TRACE(path);
  ExpectSample(Predictor::Load(path, kTuned));
}

void MakeExternal(onnx::TensorProto& tensor, const std::vector<std::pair<std::string, std::string>>& keys) {
  tensor.clear_raw_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : keys) {
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

std::string LoadError(const fs::path& path) {
  return ErrorOf([&] { LoadModel(path); });
}

TEST(LoadModel, ResolvesTheMarkerInEveryPlaceAndContainer) {
  Sample sample;
  for (onnx::TensorProto* tensor : {&sample.w(), &sample.c(), &sample.k()}) tensor->set_raw_data("__EXTERNAL");
  const std::vector<std::pair<std::string, std::string>> entries = {
      {"w", Raw(1)}, {"c", Raw(2)}, {"k", Raw(3)}, {"__MODEL_PROTO", sample.bytes()}};
  const ScratchFolder folder;
  for (const bool deflate : {false, true}) {
    const std::string zip = MakeZip(entries, deflate);
    ExpectSampleAt(folder.Write("named_like.onnx", zip));
    ExpectSample(Predictor::LoadFromBuffer(std::as_bytes(std::span(zip)), kTuned));
  }
  for (const auto& [name, bytes] : entries) folder.Write("unpacked/" + name, bytes);
  ExpectSampleAt(folder / "unpacked");
  ExpectSampleAt(folder / "unpacked/__MODEL_PROTO");
}

TEST(LoadModel, TenBytesThatSpellTheMarkerAreData) {
  onnx::ModelProto model = ParseOnnx(17, "g () => (uint8[10] w) {}");
  const std::string_view marker = "__EXTERNAL";
  const Tensor text = Tensor::FromValues<uint8_t>({10}, {marker.begin(), marker.end()});
  *model.mutable_graph()->add_initializer() = ToOnnx(text, "w");
  const ScratchFolder folder;
  ConvertModel(folder.Write("model.onnx", model.SerializeAsString()), folder / "a.zip", ModelFormat::kZip);
  for (const char* name : {"model.onnx", "a.zip"})
    EXPECT_THAT(Predictor::Load(folder / name).Run({}).at("w"), TensorEq(text));
}

TEST(LoadModel, ReadsExternalDataBesideTheModelOrZippedWithIt) {
  Sample sample;
  MakeExternal(sample.w(), {{"location", "sub/data"}});
  MakeExternal(sample.c(), {{"location", "./sub/data"}, {"offset", "1201"}, {"length", "1200"}, {"checksum", "x"}});
  const std::string data = Raw(1) + "-" + Raw(2);
  const ScratchFolder folder;
  folder.Write("m/sub/data", data);
  ExpectSampleAt(folder.Write("m/resnet.onnx", sample.bytes()));
  ExpectSampleAt(folder / "m");
  ExpectSampleAt(folder.Write("a.zip", MakeZip({{"m/resnet.onnx", sample.bytes()}, {"m/sub/data", data}}, true)));
  EXPECT_THAT(ErrorOf([&] { LoadModel(CopyBytes(sample.bytes())); }), HasSubstr("must be loaded from its path"));
}

TEST(LoadModel, FollowsTheLinksOfAHuggingFaceCache) {
  Sample sample;
  MakeExternal(sample.w(), {{"location", "model.onnx_data"}});
  const ScratchFolder cache;
  cache.Write("blobs/1a", sample.bytes());
  cache.Write("blobs/2b", Raw(1));
  fs::create_directories(cache / "snapshots/main");
  fs::create_symlink("../../blobs/1a", cache / "snapshots/main/model.onnx");
  fs::create_symlink("../../blobs/2b", cache / "snapshots/main/model.onnx_data");
  ExpectSampleAt(cache / "snapshots/main");
  ExpectSampleAt(cache / "snapshots/main/model.onnx");
}

// Each file is in the repository's blobs, or is a link from there into those that all repositories share.
TEST(LoadModel, FollowsLinksIntoTheSharedBlobsOfAHuggingFaceCacheAndNoFurther) {
  Sample sample;
  MakeExternal(sample.w(), {{"location", "model.onnx_data"}});
  for (const bool shares_model : {false, true}) {
    for (const bool shares_data : {false, true}) {
      const ScratchFolder cache;
      const fs::path blobs = cache / "models--a--b/blobs";
      const fs::path folder = cache / "models--a--b/snapshots/main/onnx";
      fs::create_directories(blobs);
      fs::create_directories(folder);
      cache.Write("blobs/.huggingface-shared-blobs", "1\n");
      const auto add = [&](const char* name, const std::string& hash, const std::string& bytes, bool is_shared) {
        const std::string shared = StrCat("blobs/", hash, "/", hash);
        cache.Write(is_shared ? shared : "models--a--b/blobs/" + hash, bytes);
        if (is_shared) fs::create_symlink("../../" + shared, blobs / hash);
        fs::create_symlink("../../../blobs/" + hash, folder / name);
      };
      add("model.onnx", "1a", sample.bytes(), shares_model);
      add("model.onnx_data", "2b", Raw(1), shares_data);
      ExpectSampleAt(folder / "model.onnx");

      for (const char* secret : {"token", "models--c--d/blobs/3c"}) {
        fs::remove(blobs / "2b");
        fs::create_symlink(cache.Write(secret, Raw(1)), blobs / "2b");
        EXPECT_THAT(LoadError(folder / "model.onnx"), HasSubstr("outside the model's folder"));
      }
    }
  }
}

TEST(LoadModel, BeginsAgainIfAFileIsWrittenToBeforeItsWeightsAreRead) {
  const ScratchFolder folder;
  const auto write = [&](const Tensor& w) {
    onnx::ModelProto model = ParseOnnx(17, "g () => (float[30000] w) {}");
    *model.mutable_graph()->add_initializer() = ToOnnx(w, "w");
    return folder.Write("model.onnx", model.SerializeAsString());
  };
  const fs::path path = write(RandomFloats({30'000}));
  const Tensor second = RandomFloats({30'000}, 2, 3);
  int attempts = 0;
  const auto read = [&] {
    NetPair nets = LoadModel(path);
    if (++attempts == 1) {
      const fs::file_time_type time = fs::last_write_time(path);
      fs::last_write_time(write(second), time);
    }
    return nets;
  };
  EXPECT_THAT(PredictorAccess::Load(read, kTuned).Run({}).at("w"), TensorEq(second));
  EXPECT_EQ(attempts, 2);
}

TEST(LoadModel, RefusesExternalDataThatDoNotFit) {
  const ScratchFolder folder;
  folder.Write("data", Raw(1));
  const auto error = [&](const std::vector<std::pair<std::string, std::string>>& keys) {
    Sample sample;
    MakeExternal(sample.w(), keys);
    return LoadError(folder.Write("model.onnx", sample.bytes()));
  };
  EXPECT_THAT(error({}), AllOf(HasSubstr(R"(the initializer "w")"), HasSubstr("no location")));
  EXPECT_THAT(error({{"location", "data"}, {"offset", "4"}}), HasSubstr("which has only 1200"));
  EXPECT_THAT(error({{"location", "data"}, {"offset", "18446744073709551615"}}), HasSubstr("which has only 1200"));
  EXPECT_THAT(error({{"location", "data"}, {"offset", "-4"}}), HasSubstr("must be a number"));
  EXPECT_THAT(error({{"location", "data"}, {"length", "8"}}), HasSubstr("needs 1200 bytes but has 8"));
  EXPECT_THAT(error({{"location", "."}}), HasSubstr("not a regular file"));
}

TEST(LoadModel, SaysWhatItFoundInsteadOfAModel) {
  const ScratchFolder folder;
  EXPECT_THAT(LoadError(folder.path()), HasSubstr("but there is nothing"));
  EXPECT_THAT(LoadError(folder / "a.onnx"), HasSubstr("No such file"));
  EXPECT_THAT(LoadError(folder.Write("a.onnx", "")), HasSubstr("it is empty"));
  EXPECT_THAT(LoadError(folder.Write("a.onnx", "version https://git-lfs.github.com/spec/v1\n")), HasSubstr("Git LFS"));
  EXPECT_THAT(LoadError(folder.Write("b.onnx", "\r\n\n<!DOCTYPE html>")), HasSubstr("web page"));
  EXPECT_THAT(LoadError(folder.path()), HasSubstr("but there is a.onnx, b.onnx"));
  EXPECT_THAT(LoadError(folder.Write("predict_net.pb", "")), HasSubstr("init_net.pb\": No such file"));
  folder.Write("init_net.pb", "");
  EXPECT_THAT(LoadError(folder.path()), HasSubstr("predict_net.pb is empty"));
}

TEST(LoadModel, LocatesAMistakeInATextNet) {
  const ScratchFolder folder;
  folder.Write("init_net.pbtxt", "\xef\xbb\xbfname: 'saved on Windows'\r\n");
  folder.Write("predict_net.pbtxt", "op {\n  tpye: 'Relu'\n}");
  EXPECT_THAT(LoadError(folder.path()), AllOf(HasSubstr("predict_net.pbtxt: line 2"), HasSubstr("tpye")));
}

TEST(ConvertModel, EveryFormBecomesEveryOther) {
  const ScratchFolder folder;
  const fs::path source = folder.Write("model.onnx", Sample().bytes());
  for (const ModelFormat first : kFormats) {
    const fs::path middle = folder / StrCat("new/", static_cast<int>(first));
    ConvertModel(source, middle, first);
    ExpectSampleAt(middle);
    for (const ModelFormat second : kFormats) {
      const fs::path last = StrCat(middle.string(), "-", static_cast<int>(second));
      ConvertModel(middle, last, second);
      ExpectSampleAt(last);
    }
  }
}

TEST(ConvertModel, KeepsEveryKindOfTensorAndAnyName) {
  const TensorMap weights = {{"../up", Floats({3}, {1e-45F, -0.0F, 1.0F / 3})},
                             {"__MODEL_PROTO", Tensor::FromValues<double>({}, {0.1})},
                             {"/a/权重", Tensor::FromValues<std::string>({2}, {"\xff\n", ""})},
                             {"empty", Tensor(DType::kInt64, {2, 0})},
                             {"packed", Tensor::Wrap(DType::kInt4, {3}, CopyBytes("\xf8\x07\xff").data)}};
  onnx::ModelProto model = ParseOnnx(21, "g () => () {}");
  for (const auto& [name, tensor] : weights) {
    *model.mutable_graph()->add_initializer() = ToOnnx(tensor, name);
    model.mutable_graph()->add_output()->set_name(name);
  }
  for (const ModelFormat format : kFormats) {
    const ScratchFolder folder;
    ConvertModel(folder.Write("model.onnx", model.SerializeAsString()), folder / "out", format);
    const TensorMap outputs = Predictor::Load(folder / "out").Run({});
    for (const auto& [name, tensor] : weights) EXPECT_THAT(outputs.at(name), TensorEq(tensor)) << name;
  }
}

TEST(ConvertModel, AnArchiveHasCaffe2sLayoutAndIsUsedInPlace) {
  const ScratchFolder folder;
  ConvertModel(folder.Write("model.onnx", Sample().bytes()), folder / "a.zip", ModelFormat::kZip);
  const SharedBytes archive = LoadFile(folder / "a.zip");
  ZipReader zip(archive);
  std::map<std::string, SharedBytes> entries;
  for (const ZipReader::Entry& entry : zip.entries()) entries[entry.name] = zip.Read(entry);
  EXPECT_THAT(entries,
              UnorderedElementsAre(testing::Key("__FORMAT_VERSION"), testing::Key("__MODEL_PROTO"), testing::Key("w"),
                                   testing::Key("c"), testing::Key("k"), testing::Key("__TENSORS/0")));
  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(std::string(AsChars(entries["__MODEL_PROTO"]))));
  EXPECT_EQ(model.graph().initializer(0).raw_data(), "__EXTERNAL");
  EXPECT_EQ(AsChars(entries["w"]), Raw(1));
  EXPECT_EQ(LoadModel(archive).init.ops[0].args.GetTensor("values").raw_data(), entries["w"].data.get());
}

TEST(ConvertModel, LargeNetsKeepTheirTensorsInADataFile) {
  const NetPair nets = Import(Sample().model);
  NetFiles form = kBinaryNetFiles;
  form.inline_limit = 0;
  const ScratchFolder folder;
  WriteNets(nets, folder.path(), form);
  ExpectSampleAt(folder.path());
  EXPECT_LT(fs::file_size(folder / "init_net.pb"), kWidth * sizeof(float));

  WriteNets(LoadModel(folder.path()), folder.path(), form);
  ExpectSampleAt(folder / "predict_net.pb");
  EXPECT_THAT(FileNamesIn(folder.path()),
              ElementsAre("init_net.pb", "init_net.pb.1.data", "predict_net.pb", "predict_net.pb.1.data"));
  ConvertModel(folder.path(), folder.path(), ModelFormat::kNets);
  ExpectSampleAt(folder.path());
  EXPECT_THAT(FileNamesIn(folder.path()), ElementsAre("init_net.pb", "predict_net.pb"));
}

TEST(ConvertModel, OntoItsSourceOrAFullDiskLosesNothing) {
  for (const ModelFormat format : kFormats) {
    const ScratchFolder folder;
    const fs::path out = folder / "out";
    ConvertModel(folder.Write("model.onnx", Sample().bytes()), out, format);
    ConvertModel(out, out, format);
    ExpectSampleAt(out);

    // The other model's init net would fit, and its predict net does not.
    Sample other;
    other.w() = ToOnnx(Filled(7), "w");
    other.k() = ToOnnx(RandomFloats({100, kWidth}), "k");
    folder.Write("model.onnx", other.bytes());
    const FileSizeLimit full_disk(50'000);
    EXPECT_THAT(ErrorOf([&] { ConvertModel(folder / "model.onnx", out, format); }), HasSubstr("cannot write"));
    ExpectSampleAt(out);
    EXPECT_EQ(FileNamesIn(format == ModelFormat::kZip ? folder.path() : out).size(), 2);
  }
}

TEST(ConvertModel, NetsAreNotWrittenWhereAnotherModelWouldHideThem) {
  const ScratchFolder folder;
  const fs::path source = folder.Write("a/model.onnx", Sample().bytes());
  ConvertModel(source, folder / "a", ModelFormat::kNets);
  ExpectSampleAt(folder / "a/predict_net.pb");
  folder.Write("b/model.onnx", "another");
  EXPECT_THAT(ErrorOf([&] { ConvertModel(source, folder / "b", ModelFormat::kNets); }), HasSubstr("loaded instead"));
  EXPECT_THAT(ErrorOf([&] { ConvertModel(source, source, ModelFormat::kNets); }), HasSubstr("cannot create"));
}

// These files are never regenerated: what one release wrote, every later one must read.
TEST(Formats, VersionOneStillLoads) {
  for (const char* name : {"nets", "text_nets", "external_nets", "onnx.zip", "nets.zip"}) {
    SCOPED_TRACE(name);
    // y = relu(x * ramp + bias), where ramp is 0, 1, ..., 255 and bias is an input that defaults to -2.
    const Predictor predictor = Predictor::Load(fs::path(C2L_TEST_DATA) / "formats/v1" / name);
    const Tensor y = predictor.Run({{"x", Floats({1, 1}, {2})}}).at("y");
    ASSERT_EQ(y.shape(), Shape({1, 256}));
    for (int i = 0; i < 256; ++i) EXPECT_EQ(y.data<float>()[i], std::max(2 * i - 2, 0));
    EXPECT_EQ(predictor.inputs()[0].shape->front().symbol, "batch");
    EXPECT_TRUE(predictor.inputs()[1].has_default);
  }
}

TEST(Formats, ANewerVersionIsRefused) {
  const ScratchFolder folder;
  const auto newer = HasSubstr("format version 2, but this release reads up to 1");
  EXPECT_THAT(LoadError(folder.Write("a.zip", MakeZip({{"__FORMAT_VERSION", "2\n"}, {"graph", ""}}))), newer);
  folder.Write("unpacked/__FORMAT_VERSION", "2\n");
  EXPECT_THAT(LoadError(folder / "unpacked"), newer);
  const auto newer_net = HasSubstr("format version 3, but this release reads up to 2");
  folder.Write("text/init_net.pbtxt", "new_field: 1 format_version: 3");
  EXPECT_THAT(LoadError(folder.Write("text/predict_net.pbtxt", "")), newer_net);
  folder.Write("binary/init_net.pb", "\xa0\x06\x03");
  EXPECT_THAT(LoadError(folder.Write("binary/predict_net.pb", "")), newer_net);
}

}  // namespace
}  // namespace caffe2_lite
