#include "caffe2_lite/generator.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "predictor/python/bindings.h"
#include "predictor/python/interrupts.h"

namespace caffe2_lite::python {
namespace {

// A conversation has a lock, which another thread may hold for as long as a token takes.
template <class Function>
auto TakingTurns(const Function& function) {
  const DefersSignals deferred;
  return WithoutGil(function);
}

// It takes NumPy's integers too, but no float.
template <class Integer>
Integer ToInteger(nb::handle value, std::string_view name) {
  if (PyIndex_Check(value.ptr()) == 0)
    throw nb::type_error(StrCat(name, " takes only integers, not ", nb::inst_name(value).c_str()).c_str());
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) throw nb::python_error();
  Integer integer = 0;
  C2L_CHECK(nb::try_cast(index, integer), nb::str(index).c_str(), " is out of range for ", name);
  return integer;
}

std::vector<int64_t> ToTokens(nb::handle tokens, std::string_view name) {
  if (PyUnicode_Check(tokens.ptr()) || !nb::isinstance<nb::iterable>(tokens))
    throw nb::type_error(StrCat(name, " must be a list of token ids, not ", nb::inst_name(tokens).c_str()).c_str());
  std::vector<int64_t> ids;
  for (const nb::handle token : tokens) ids.push_back(ToInteger<int64_t>(token, name));
  return ids;
}

struct PythonGeneration {
  Generation generation;
  nb::object cancel;
};

int64_t Next(PythonGeneration& self) {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();  // A loop in C, such as list(), never looks.
  const CancelledBy cancelled_by(self.cancel);
  const std::optional<int64_t> token = TakingTurns([&] { return self.generation.Next(); });
  if (!token) throw nb::stop_iteration();
  return *token;
}

template <class Source>
PythonGeneration Generate(Source& self, nb::handle token_ids, int64_t max_tokens, nb::handle stop_tokens,
                          double repetition_penalty, std::optional<double> temperature, std::optional<int64_t> top_k,
                          std::optional<double> top_p, nb::handle seed, std::optional<double> timeout,
                          nb::handle cancel) {
  const CancelledBy checked(cancel);
  const std::vector<int64_t> tokens = ToTokens(token_ids, "token_ids");
  const GenerateOptions options = {
      .max_tokens = max_tokens,
      .stop_tokens = ToTokens(stop_tokens, "stop_tokens"),
      .repetition_penalty = repetition_penalty,
      .temperature = temperature,
      .top_k = top_k,
      .top_p = top_p,
      .seed = seed.is_none() ? std::nullopt : std::optional(ToInteger<uint64_t>(seed, "seed")),
      .deadline = DeadlineIn(timeout)};
  return {TakingTurns([&] { return self.Generate(tokens, options); }), nb::borrow(cancel)};
}

template <class Source>
nb::class_<Source> BindGenerate(nb::module_& module, const char* name, const char* doc) {
  using nb::arg;
  return nb::class_<Source>(module, name, doc)
      .def("generate", Generate<Source>, arg("token_ids"), arg("max_tokens"), arg("stop_tokens") = nb::tuple(),
           nb::kw_only(), arg("repetition_penalty") = 1.0, arg("temperature") = nb::none(), arg("top_k") = nb::none(),
           arg("top_p") = nb::none(), arg("seed") = nb::none(), arg("timeout") = nb::none(),
           arg("cancel") = nb::none());
}

void Construct(Generator* self, const Predictor& predictor, std::optional<int64_t> context_length,
               std::optional<int64_t> head_size, int64_t prompt_chunk) {
  std::construct_at(self, WithoutGil([&] { return Generator(predictor, {context_length, head_size, prompt_chunk}); }));
}

Conversation Copy(const Conversation& self) {
  return TakingTurns([&] { return self; });
}

}  // namespace

void BindGenerator(nb::module_& module) {
  using nb::arg;
  nb::class_<PythonGeneration>(module, "Generation", "An iterator of new token ids.")
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__", Next);

  BindGenerate<Conversation>(module, "Conversation", "A sequence of tokens and its KV cache.")
      .def(
          "rewind", [](Conversation& self, int64_t length) { TakingTurns([&] { self.Rewind(length); }); },
          arg("length"))
      .def_prop_ro("tokens", [](const Conversation& self) { return TakingTurns([&] { return self.tokens(); }); })
      .def("__len__", [](const Conversation& self) { return TakingTurns([&] { return self.size(); }); })
      .def("__copy__", Copy)
      .def("__deepcopy__", [](const Conversation& self, nb::handle /*memo*/) { return Copy(self); });

  BindGenerate<Generator>(module, "Generator", "A language model, seen as token ids in and token ids out.")
      .def("__init__", Construct, arg("predictor"), nb::kw_only(), arg("context_length") = nb::none(),
           arg("head_size") = nb::none(), arg("prompt_chunk") = GeneratorOptions().prompt_chunk)
      .def("conversation", &Generator::NewConversation)
      .def_prop_ro("end_tokens", &Generator::end_tokens)
      .def_prop_ro("context_length", &Generator::context_length)
      .def_prop_ro("vocabulary_size", &Generator::vocabulary_size);
}

}  // namespace caffe2_lite::python
