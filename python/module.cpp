// The extension module. strop/__init__.py holds `load`, and strop/_native.pyi the types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdio>
#include <utility>

#include "base/stopwatch.h"
#include "calls.h"
#include "classify/classifier.h"
#include "device_arrays.h"
#include "engine/network.h"
#include "engine/version.h"
#include "measure/made_up.h"
#include "measure/profile.h"
#include "pictures.h"
#include "precision.h"
#include "queries.h"
#include "report/json.h"
#include "report/precision.h"
#include "report/table.h"
#include "strop/engine.h"
#include "strop/memory.h"

namespace strop::python {
namespace {

struct BoundEngine {
  Engine engine;
  CallAdapter adapter;
  double load_seconds = 0;
  /// What it was loaded from, with which a comparison loads its reference.
  std::filesystem::path path;
  Options options;
};

struct BoundContext {
  Context context;
  CallAdapter adapter;
  const Network* network;  ///< which the context keeps alive
};

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) {
    return nb::none();
  }
  nb::list sizes;
  for (std::size_t axis = 0; axis < info.shape->size(); ++axis) {
    const std::int64_t size = (*info.shape)[axis];
    sizes.append(size == kAnySize ? nb::object(to_str(info.size_names[axis])) : nb::cast(size));
  }
  return nb::tuple(sizes);
}

nb::object quantization_of(const TensorInfo& info) {
  if (info.scale == 0) {
    return nb::none();
  }
  return nb::make_tuple(info.scale, info.zero_point);
}

/// Takes bytes or a path, and returns the engine and the warnings.
nb::tuple load(nb::handle model, const Options& given, nb::handle samples, bool verbose) {
  Options options = given;
  if (!samples.is_none()) {
    options.samples = sample_source(samples);
  }
  std::vector<std::string> warnings;
  options.warn = [&](std::string_view message) { warnings.emplace_back(message); };
  if (verbose) {
    options.log = [](std::string_view line) {
      fmt::print(stderr, "{}\n", printable_lines(std::string(line)));
    };
  }
  const bool is_content = nb::isinstance<nb::bytes>(model);
  const nb::bytes content = is_content ? nb::borrow<nb::bytes>(model) : nb::bytes("");
  const auto bytes = std::as_bytes(std::span(content.c_str(), content.size()));
  const auto path = is_content ? std::filesystem::path() : nb::cast<std::filesystem::path>(model);
  const Stopwatch stopwatch;
  const Engine engine = [&] {
    const InterruptibleWork work;
    return is_content ? Engine::load(bytes, options) : Engine::load(path, options);
  }();
  if (!options.metadata.empty()) {
    check_metadata(engine);
  }
  return nb::make_tuple(
      BoundEngine{engine, CallAdapter(engine.network().ports()), stopwatch.seconds(), path, given}, warnings);
}

nb::bytes to_bytes(const BoundEngine& self) {
  const std::vector<std::byte> content = [&] {
    const nb::gil_scoped_release release;
    return self.engine.to_bytes();
  }();
  return nb::bytes(content.data(), content.size());
}

/// A pickle calls `strop.load` on the engine file's content, with the options that such a file does not hold.
nb::tuple reduce(const BoundEngine& self) {
  const Options& given = self.options;
  const nb::object reload =
      nb::module_::import_("functools")
          .attr("partial")(nb::module_::import_("strop").attr("load"), nb::arg("threads") = given.threads,
                           nb::arg("device") = given.device, nb::arg("seed") = given.seed,
                           nb::arg("plugins") = given.plugins, nb::arg("tune") = given.tune,
                           nb::arg("tune_budget") = given.tune_budget,
                           nb::arg("workspace_limit") = given.workspace_limit,
                           nb::arg("cache") = given.cache);
  return nb::make_tuple(reload, nb::make_tuple(to_bytes(self)));
}

nb::object parsed(const std::string& json) {
  return nb::module_::import_("json").attr("loads")(json);
}

nb::object compare(const BoundEngine& self, nb::handle against, nb::handle inputs,
                   std::optional<double> tolerance) {
  Options options = self.options;
  options.tolerance = tolerance ? tolerance : options.tolerance;
  const Engine* const other =
      nb::isinstance<BoundEngine>(against) ? &nb::cast<const BoundEngine&>(against).engine : nullptr;
  return parsed(compare_engine(self.engine, self.path, options, against, other, inputs));
}

/// Calls `measure` with the inputs and without the GIL, and parses the JSON that it returns.
template <class Measure>
nb::object measured(const BoundEngine& self, nb::handle feeds, const Measure& measure) {
  const CallAdapter::Arguments arguments =
      feeds.is_none() ? CallAdapter::Arguments{.tensors = made_up_inputs(self.engine)}
                      : self.adapter.gather(feeds);
  std::string json;
  {
    const InterruptibleWork work;
    json = measure(arguments.tensors);
  }
  return parsed(json);
}

nb::object bench_engine(const BoundEngine& self, nb::handle feeds, double duration,
                        std::optional<std::int64_t> runs, double warm_up, int streams, double rate) {
  return measured(self, feeds, [&](std::span<const Tensor> inputs) {
    Benchmark result = benchmark(self.engine, inputs, {warm_up, duration, runs, streams, rate});
    result.load = self.load_seconds;
    return to_json(result);
  });
}

nb::object profile_engine(const BoundEngine& self, nb::handle feeds, double duration,
                          std::optional<std::int64_t> runs, double warm_up) {
  return measured(self, feeds, [&](std::span<const Tensor> inputs) {
    Profile result = profile(self.engine, inputs, {warm_up, duration, runs});
    result.benchmark.load = self.load_seconds;
    return to_json(result);
  });
}

void bind_error(nb::module_& module) {
  PyObject* const type = PyErr_NewExceptionWithDoc("strop.Error", "Every failure that Strop reports.",
                                                   PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetObject(static_cast<PyObject*>(python_type), to_str(error.what()).ptr());
    } catch (const Cancelled&) {
      // The exception of the signal's handler is set already.
    }
  };
  nb::register_exception_translator(translate, type);
}

void bind_options(nb::module_& module) {
  nb::class_<ShapeRange>(module, "ShapeRange").def(nb::init<Shape, Shape, Shape>());
  nb::class_<LayerPrecision>(module, "LayerPrecision").def(nb::init<std::string, std::string>());
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("shapes", &Options::shapes)
      .def_rw("ranges", &Options::ranges)
      .def_rw("outputs", &Options::outputs)
      .def_rw("signature", &Options::signature)
      .def_rw("metadata", &Options::metadata)
      .def_rw("threads", &Options::threads)
      .def_rw("precision", &Options::precision)
      .def_rw("device", &Options::device)
      .def_rw("seed", &Options::seed, nb::arg().none())
      .def_rw("strict_precision", &Options::strict_precision)
      .def_rw("layer_precisions", &Options::layer_precisions)
      .def_rw("guard", &Options::guard)
      .def_rw("tolerance", &Options::tolerance, nb::arg().none())
      .def_rw("sample_path", &Options::sample_path)
      .def_rw("calibration_method", &Options::calibration_method)
      .def_rw("calibration", &Options::calibration)
      .def_rw("save_calibration", &Options::save_calibration)
      .def_rw("timing_only", &Options::timing_only)
      .def_rw("tune", &Options::tune)
      .def_rw("tune_budget", &Options::tune_budget)
      .def_rw("workspace_limit", &Options::workspace_limit)
      .def_rw("cache", &Options::cache)
      .def_rw("timing_cache", &Options::timing_cache)
      .def_rw("plugins", &Options::plugins);
}

void bind_tensor_info(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "An input or output of an engine.")
      .def_prop_ro(
          "name", [](const TensorInfo& info) { return to_str(info.name); }, "As the model spells it.")
      .def_prop_ro(
          "dtype", [](const TensorInfo& info) { return to_numpy_dtype(info.dtype); }, "A numpy.dtype.")
      .def_prop_ro("shape", shape_of,
                   "A tuple, in which an open size is its name. None where the rank depends on the inputs.")
      .def_prop_ro(
          "quantization", quantization_of,
          "(scale, zero_point) where integers stand for (q - zero_point) * scale, and otherwise None.")
      .def("__repr__", [](const TensorInfo& info) { return to_str("<" + to_string(info) + ">"); });
}

void bind_context(nb::module_& module) {
  nb::class_<BoundContext>(module, "Context", "One caller's state. One thread at a time may use it.")
      .def(
          "run", [](BoundContext& self, nb::handle inputs) { return self.adapter.run(self.context, inputs); },
          nb::arg("inputs"), "As Engine.run, but the model's state carries over from one run to the next.")
      .def(
          "enqueue",
          [](BoundContext& self, nb::handle inputs, std::uintptr_t stream, nb::handle outputs) {
            return enqueue(self.context, *self.network, inputs, outputs, stream);
          },
          nb::arg("inputs"), nb::kw_only(), nb::arg("stream") = 0, nb::arg("outputs") = nb::none(),
          "As `run`, with DLPack arrays on the engine's GPU. The work is left on `stream`, a CUDA stream's "
          "handle.\n\n"
          "The results are new DeviceArrays, or the arrays in the dict `outputs`.")
      .def(
          "reset", [](BoundContext& self) { self.context.reset(); },
          "Returns to the state before the first run.");
}

void bind_engine(nb::module_& module) {
  const BenchmarkSettings usual;
  nb::class_<BoundEngine>(module, "Engine", "A model made ready for this machine. Threads may share it.")
      .def_prop_ro(
          "inputs", [](const BoundEngine& self) { return self.engine.inputs(); }, "A list of TensorInfo.")
      .def_prop_ro(
          "outputs", [](const BoundEngine& self) { return self.engine.outputs(); }, "A list of TensorInfo.")
      .def(
          "run",
          [](const BoundEngine& self, nb::handle inputs) { return self.adapter.run(self.engine, inputs); },
          nb::arg("inputs"),
          "Maps a dict of input names and arrays to a dict of new arrays, in the order of the outputs.\n\n"
          "Every run starts from the model's initial state; a context keeps state between runs.")
      .def(
          "context",
          [](const BoundEngine& self, std::optional<std::uint64_t> seed) {
            return BoundContext{self.engine.context(seed), self.adapter, &self.engine.network()};
          },
          nb::arg("seed") = nb::none(), "A new Context. `seed` overrides the one given to `load`.")
      .def_prop_ro(
          "metadata", [](const BoundEngine& self) { return self.engine.metadata(); },
          "A dict of the text that the engine carries, such as its recipe's options and its labels.")
      .def_prop_ro(
          "precision_report",
          [](const BoundEngine& self) { return parsed(to_json(self.engine.precision_report())); },
          "A dict of what the guard checked when the engine was built, and of the layers that it sent back.")
      .def(
          "preprocess",
          [](const BoundEngine& self, nb::handle picture, const std::optional<std::string>& input) {
            return preprocess(self.engine, picture, input);
          },
          nb::arg("picture"), nb::arg("input") = nb::none(),
          "The array for an input, by the engine's recipe, from a file, a Pillow image or uint8 RGB pixels.")
      .def(
          "classify",
          [](const BoundEngine& self, nb::handle picture, std::int64_t top_k, double threshold) {
            return classify(self.engine, picture, top_k, threshold);
          },
          nb::arg("picture"), nb::kw_only(), nb::arg("top_k") = Cutoff().top_k, nb::arg("threshold") = 0.0,
          "Dicts of 'class', 'label' and 'probability', the likeliest first. A top_k of 0 is no limit.")
      .def("bench", bench_engine, nb::arg("inputs") = nb::none(), nb::kw_only(),
           nb::arg("duration") = usual.seconds, nb::arg("runs") = nb::none(),
           nb::arg("warm_up") = usual.warm_up_seconds, nb::arg("streams") = usual.streams,
           nb::arg("rate") = usual.rate,
           "Times the engine, and returns the dict that `strop bench --json` writes.\n\n"
           "Without `inputs`, they are made up. `runs` replaces `duration`; times are in seconds.")
      .def("profile", profile_engine, nb::arg("inputs") = nb::none(), nb::kw_only(),
           nb::arg("duration") = usual.seconds, nb::arg("runs") = nb::none(),
           nb::arg("warm_up") = usual.warm_up_seconds,
           "As `bench`, with each layer's time: the dict that `strop profile --json` writes.")
      .def(
          "save", [](const BoundEngine& self, const std::filesystem::path& path) { self.engine.save(path); },
          nb::arg("path"), nb::call_guard<nb::gil_scoped_release>(),
          "Writes an engine file, which `load` opens without building anything.")
      .def("to_bytes", to_bytes, "What `save` would write, which `load` takes too.")
      .def("__reduce__", reduce);
}

}  // namespace
}  // namespace strop::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  namespace python = strop::python;
  python::import_numpy();
  python::bind_error(module);
  python::bind_options(module);
  python::bind_tensor_info(module);
  python::bind_metadata(module);
  python::bind_queries(module);
  python::bind_device_array(module);
  python::bind_context(module);
  python::bind_engine(module);
  module.def("load", python::load, nanobind::arg(), nanobind::arg(), nanobind::arg().none(), nanobind::arg());
  module.def("compare", python::compare, nanobind::arg(), nanobind::arg(), nanobind::arg().none(),
             nanobind::arg().none());
  module.def("memory_limit", strop::memory_limit, "The most bytes that Strop may hold in this process.");
  module.def("set_memory_limit", strop::set_memory_limit, "Sets that limit, in bytes.");
  module.def("memory_in_use", strop::memory_in_use, "The bytes that count towards the limit now.");
  module.attr("__version__") = std::string(strop::version());
}
