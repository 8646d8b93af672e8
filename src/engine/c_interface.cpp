// The statuses, engines and contexts of the C interface.

#include "engine/c_interface.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/version.h"
#include "graph/c_tensor.h"
#include "strop/memory.h"

struct strop_engine {
  strop::Engine engine;
};

struct strop_context {
  strop::Context context;
  std::size_t output_count = 0;
  std::function<bool()> is_cancelled;
  std::vector<strop::Tensor> lent;
};

namespace strop::c {
namespace {

static_assert(STROP_ANY == kAnySize);

thread_local std::string last_error;

strop_status report(strop_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // which is short enough to need none
  }
  return status;
}

/// `read` gives the path or the bytes.
template <class Read>
strop_status load_into(strop_engine** engine, const strop_options* given, const Read& read) {
  return attempt([&] {
    *not_null(engine) = nullptr;
    const strop_options defaults;
    const strop_options& options = given != nullptr ? *given : defaults;
    const CancelScope scope(options.is_cancelled);
    *engine = new strop_engine{Engine::load(read(), options.options)};
  });
}

strop_port describe_for_c(const std::vector<TensorInfo>& ports, std::size_t index, std::string_view kind) {
  require(index < ports.size(), "there is no {} {}; the model has {}", kind, index, ports.size());
  const TensorInfo& info = ports[index];
  strop_tensor tensor = to_c_tensor(info.dtype, info.shape.value_or(Shape()));
  if (!info.shape) {
    tensor.rank = STROP_ANY;
  }
  return {info.name.c_str(), tensor, info.scale, info.zero_point};
}

std::vector<Tensor> tensors_at(const strop_tensor* first, std::size_t count, std::string_view what) {
  std::vector<Tensor> tensors(count);
  with_context(what, [&] { std::ranges::transform(array_of(first, count), tensors.begin(), from_c_tensor); });
  return tensors;
}

}  // namespace

strop_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Cancelled& cancelled) {
    return report(STROP_CANCELLED, cancelled.what());
  } catch (const std::exception& error) {
    return report(STROP_ERROR, error.what());
  } catch (...) {
    return report(STROP_ERROR, "a callback threw an exception");
  }
}

// A function with C's linkage is the same function in any namespace, but does not inherit its visibility.
extern "C" {

STROP_API const char* strop_last_error() {
  return last_error.c_str();
}

STROP_API const char* strop_version() {
  static const std::string text(version());
  return text.c_str();
}

STROP_API size_t strop_memory_limit() {
  std::size_t bytes = 0;
  attempt([&] { bytes = memory_limit(); });
  return bytes;
}

STROP_API void strop_set_memory_limit(size_t bytes) {
  attempt([&] { set_memory_limit(bytes); });
}

STROP_API size_t strop_memory_in_use() {
  return memory_in_use();
}

STROP_API size_t strop_tensor_bytes(const strop_tensor* tensor) {
  std::size_t bytes = 0;
  attempt(
      [&] { bytes = Tensor(dtype_in(*not_null(tensor)), shape_in(*not_null(tensor)), nullptr).byte_size(); });
  return bytes;
}

STROP_API strop_status strop_engine_load(const char* path, const strop_options* options,
                                         strop_engine** engine) {
  return load_into(engine, options, [&] { return std::filesystem::path(not_null(path)); });
}

STROP_API strop_status strop_engine_load_bytes(const void* bytes, size_t size, const strop_options* options,
                                               strop_engine** engine) {
  return load_into(engine, options, [&] { return array_of(static_cast<const std::byte*>(bytes), size); });
}

STROP_API void strop_engine_free(strop_engine* engine) {
  delete engine;
}

STROP_API strop_status strop_engine_save(const strop_engine* engine, const char* path) {
  return attempt([&] { not_null(engine)->engine.save(not_null(path)); });
}

STROP_API size_t strop_engine_input_count(const strop_engine* engine) {
  return engine != nullptr ? engine->engine.inputs().size() : 0;
}

STROP_API size_t strop_engine_output_count(const strop_engine* engine) {
  return engine != nullptr ? engine->engine.outputs().size() : 0;
}

STROP_API strop_status strop_engine_input(const strop_engine* engine, size_t index, strop_port* port) {
  return attempt(
      [&] { *not_null(port) = describe_for_c(not_null(engine)->engine.inputs(), index, "input"); });
}

STROP_API strop_status strop_engine_output(const strop_engine* engine, size_t index, strop_port* port) {
  return attempt(
      [&] { *not_null(port) = describe_for_c(not_null(engine)->engine.outputs(), index, "output"); });
}

STROP_API const char* strop_engine_metadata(const strop_engine* engine, const char* name) {
  const char* text = nullptr;
  attempt([&] {
    const Metadata& metadata = not_null(engine)->engine.metadata();
    const auto found = metadata.find(not_null(name));
    text = found != metadata.end() ? found->second.c_str() : nullptr;
  });
  return text;
}

STROP_API strop_status strop_engine_run(const strop_engine* engine, const strop_tensor* inputs,
                                        size_t input_count, const strop_tensor* outputs,
                                        size_t output_count) {
  return attempt([&] {
    not_null(engine)->engine.run(tensors_at(inputs, input_count, "the inputs"),
                                 tensors_at(outputs, output_count, "the outputs"));
  });
}

STROP_API strop_status strop_context_new(const strop_engine* engine, strop_context** context) {
  return attempt([&] {
    *not_null(context) = nullptr;
    *context = new strop_context{not_null(engine)->engine.context(), engine->engine.outputs().size()};
  });
}

STROP_API void strop_context_free(strop_context* context) {
  delete context;
}

STROP_API strop_status strop_context_run(strop_context* context, const strop_tensor* inputs,
                                         size_t input_count, const strop_tensor* outputs,
                                         size_t output_count) {
  return attempt([&] {
    const CancelScope scope(not_null(context)->is_cancelled);
    context->context.run(tensors_at(inputs, input_count, "the inputs"),
                         tensors_at(outputs, output_count, "the outputs"));
  });
}

STROP_API strop_status strop_context_run_lending(strop_context* context, const strop_tensor* inputs,
                                                 size_t input_count, strop_tensor* outputs,
                                                 size_t output_count) {
  return attempt([&] {
    const CancelScope scope(not_null(context)->is_cancelled);
    require(output_count == context->output_count, "{} outputs are given, but the model has {}", output_count,
            context->output_count);
    const std::span<strop_tensor> described = array_of(outputs, output_count);
    context->lent = context->context.run(tensors_at(inputs, input_count, "the inputs"));
    std::ranges::transform(context->lent, described.begin(),
                           [](const Tensor& result) { return to_c_tensor(result); });
  });
}

STROP_API strop_status strop_context_enqueue(strop_context* context, const strop_tensor* inputs,
                                             size_t input_count, const strop_tensor* outputs,
                                             size_t output_count, void* stream) {
  return attempt([&] {
    const CancelScope scope(not_null(context)->is_cancelled);
    context->context.enqueue(tensors_at(inputs, input_count, "the inputs"),
                             tensors_at(outputs, output_count, "the outputs"), static_cast<Stream>(stream));
  });
}

STROP_API strop_status strop_context_reset(strop_context* context) {
  return attempt([&] { not_null(context)->context.reset(); });
}

STROP_API strop_status strop_context_cancel_if(strop_context* context, strop_cancel_callback is_cancelled,
                                               void* user) {
  return attempt([&] { not_null(context)->is_cancelled = cancel_function(is_cancelled, user); });
}

}  // extern "C"

}  // namespace strop::c
