#pragma once

// Strop's C interface, for C99 and for other languages. Releases add to it, and change nothing in it.
//
// A function that can fail returns a status, and on failure leaves null in a handle that it was to make. Text
// is UTF-8 and ends with a zero. Arguments need outlive only the call, unless a comment says otherwise.

#include <stddef.h>
#include <stdint.h>

#include "strop/export.h"

#ifdef __cplusplus
extern "C" {
#endif

// Statuses -----------------------------------------------------------------------------------------------

typedef enum strop_status { STROP_OK = 0, STROP_ERROR = 1, STROP_CANCELLED = 2 } strop_status;

/// Why this thread's last failed call failed. Valid until its next one.
STROP_API const char* strop_last_error(void);

/// Such as "0.1.0".
STROP_API const char* strop_version(void);

// Memory: one limit for the whole process, as strop/memory.h describes it -------------------------------

STROP_API size_t strop_memory_limit(void);
STROP_API void strop_set_memory_limit(size_t bytes);
STROP_API size_t strop_memory_in_use(void);

// Tensors ------------------------------------------------------------------------------------------------

enum {
  STROP_F32,
  STROP_F64,
  STROP_F16,
  STROP_BF16,
  STROP_I8,
  STROP_I16,
  STROP_I32,
  STROP_I64,
  STROP_U8,
  STROP_U16,
  STROP_U32,
  STROP_U64,
  STROP_BOOL
};

enum {
  STROP_MOST_AXES = 16,
  /// In a description: a size, or a rank, that may differ from run to run.
  STROP_ANY = -1
};

/// A dense, row-major array, whose data is aligned for its type. It owns nothing.
typedef struct strop_tensor {
  int32_t dtype;
  int32_t rank;
  int64_t shape[STROP_MOST_AXES];
  void* data;
} strop_tensor;

/// The bytes of a tensor's elements; 0 if a size is open or the tensor is not valid.
STROP_API size_t strop_tensor_bytes(const strop_tensor* tensor);

// Options ------------------------------------------------------------------------------------------------

typedef struct strop_options strop_options;
struct strop_plugin;

/// Each callback gets the `user` pointer that came with it. A null callback removes the last one.
typedef void (*strop_text_callback)(void* user, const char* text);
typedef void (*strop_progress_callback)(void* user, double share);
/// Returns other than 0 to cancel. It is asked often, on the thread that loads or runs.
typedef int (*strop_cancel_callback)(void* user);

STROP_API strop_status strop_options_new(strop_options** options);
/// This and the other `free` functions take null.
STROP_API void strop_options_free(strop_options* options);

/// These set an option by its name in strop::Options, which strop/engine.h describes. A flag is 0 or 1.
///
/// threads, seed, workspace_limit; and the flags tune, cache, guard, strict_precision and timing_only
STROP_API strop_status strop_options_set_integer(strop_options* options, const char* name, int64_t value);
/// tolerance, tune_budget
STROP_API strop_status strop_options_set_real(strop_options* options, const char* name, double value);
/// device, precision, signature, calibration_method; and the paths sample_path, calibration,
/// save_calibration and timing_cache
STROP_API strop_status strop_options_set_text(strop_options* options, const char* name, const char* value);

/// A size of STROP_ANY stays open.
STROP_API strop_status strop_options_set_shape(strop_options* options, const char* input, size_t rank,
                                               const int64_t* shape);
STROP_API strop_status strop_options_set_range(strop_options* options, const char* input, size_t rank,
                                               const int64_t* min, const int64_t* opt, const int64_t* max);
STROP_API strop_status strop_options_set_metadata(strop_options* options, const char* name, const char* text);
STROP_API strop_status strop_options_add_output(strop_options* options, const char* tensor);
STROP_API strop_status strop_options_add_layer_precision(strop_options* options, const char* node,
                                                         const char* precision);
STROP_API strop_status strop_options_add_plugin(strop_options* options, const char* path);
/// The plug-in outlives every engine that uses it.
STROP_API strop_status strop_options_add_linked_plugin(strop_options* options,
                                                       const struct strop_plugin* plugin);

/// The log also tells of later plans for new shapes, from whichever thread runs, so `user` outlives the
/// engine and its contexts. The other three are called only while loading.
STROP_API strop_status strop_options_on_log(strop_options* options, strop_text_callback log, void* user);
STROP_API strop_status strop_options_on_warning(strop_options* options, strop_text_callback warn, void* user);
STROP_API strop_status strop_options_on_progress(strop_options* options, strop_progress_callback progress,
                                                 void* user);
STROP_API strop_status strop_options_cancel_if(strop_options* options, strop_cancel_callback is_cancelled,
                                               void* user);

// Engines, which any number of threads may use at once ---------------------------------------------------

typedef struct strop_engine strop_engine;

/// Reads a model in any format, or an engine file. `options` may be null.
STROP_API strop_status strop_engine_load(const char* path, const strop_options* options,
                                         strop_engine** engine);
STROP_API strop_status strop_engine_load_bytes(const void* bytes, size_t size, const strop_options* options,
                                               strop_engine** engine);
STROP_API void strop_engine_free(strop_engine* engine);

STROP_API strop_status strop_engine_save(const strop_engine* engine, const char* path);

STROP_API size_t strop_engine_input_count(const strop_engine* engine);
STROP_API size_t strop_engine_output_count(const strop_engine* engine);

/// An input or output. Its name lives as long as the engine.
typedef struct strop_port {
  const char* name;
  /// With null data.
  strop_tensor tensor;
  /// Quantised integers stand for (q - zero_point) * scale. Elsewhere the scale is 0.
  double scale;
  int64_t zero_point;
} strop_port;

STROP_API strop_status strop_engine_input(const strop_engine* engine, size_t index, strop_port* port);
STROP_API strop_status strop_engine_output(const strop_engine* engine, size_t index, strop_port* port);

/// Null if there is no such entry. It lives as long as the engine.
STROP_API const char* strop_engine_metadata(const strop_engine* engine, const char* name);

/// Runs from the model's initial state, into the caller's buffers. Tensors come in the order of the ports.
/// The outputs have the results' types and shapes, and overlap nothing else.
STROP_API strop_status strop_engine_run(const strop_engine* engine, const strop_tensor* inputs,
                                        size_t input_count, const strop_tensor* outputs, size_t output_count);

// Contexts: one caller's memory and state, for one thread at a time --------------------------------------

typedef struct strop_context strop_context;

/// The context may outlive the engine.
STROP_API strop_status strop_context_new(const strop_engine* engine, strop_context** context);
STROP_API void strop_context_free(strop_context* context);

/// As strop_engine_run, but each run takes up the state where the last left it.
STROP_API strop_status strop_context_run(strop_context* context, const strop_tensor* inputs,
                                         size_t input_count, const strop_tensor* outputs,
                                         size_t output_count);

/// For results whose shapes the caller cannot know: fills in `outputs`. Their data is the context's, and
/// lasts until the next call of this function has returned, so it may be among that call's inputs.
STROP_API strop_status strop_context_run_lending(strop_context* context, const strop_tensor* inputs,
                                                 size_t input_count, strop_tensor* outputs,
                                                 size_t output_count);

/// As strop_context_run, with data on the engine's GPU. The run is left on `stream`, a cudaStream_t.
STROP_API strop_status strop_context_enqueue(strop_context* context, const strop_tensor* inputs,
                                             size_t input_count, const strop_tensor* outputs,
                                             size_t output_count, void* stream);

/// Returns to the state before the first run.
STROP_API strop_status strop_context_reset(strop_context* context);

/// Later runs ask at each branch and each trip of a loop. One that is cancelled leaves the state as it was.
STROP_API strop_status strop_context_cancel_if(strop_context* context, strop_cancel_callback is_cancelled,
                                               void* user);

#ifdef __cplusplus
}
#endif
