// Streams sound through a model that keeps state from one frame to the next, as a TFLite LSTM does.
//
//   sox speech.wav -t f32 - | stream_audio model.tflite > result.f32
//
// The model has one input and one output, both of fixed shape. Standard input holds the input's elements,
// frame after frame, and standard output gets the output's. Zeros fill a last frame that is short.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strop/strop.h>

static void stop(const char* message) {
  fprintf(stderr, "stream_audio: %s\n", message);
  exit(1);
}

static void check(strop_status status) {
  if (status != STROP_OK) {
    stop(strop_last_error());
  }
}

static void print_warning(void* file, const char* text) {
  fprintf(file, "stream_audio: warning: %s\n", text);
}

static strop_engine* load(const char* path) {
  strop_options* options = NULL;
  check(strop_options_new(&options));
  // Frames are small, so more threads would only add to the latency.
  check(strop_options_set_integer(options, "threads", 1));
  check(strop_options_on_warning(options, print_warning, stderr));

  strop_engine* engine = NULL;
  check(strop_engine_load(path, options, &engine));
  strop_options_free(options);
  return engine;
}

static strop_tensor new_buffer(const strop_port* port) {
  strop_tensor tensor = port->tensor;
  const size_t bytes = strop_tensor_bytes(&tensor);
  if (bytes == 0) {
    stop("the model's shapes must be fixed");
  }
  tensor.data = malloc(bytes);
  if (tensor.data == NULL) {
    stop("out of memory");
  }
  return tensor;
}

int main(int count, char** words) {
  if (count != 2) {
    stop("give a model, and sound on standard input");
  }
  strop_engine* engine = load(words[1]);
  strop_port port;
  check(strop_engine_input(engine, 0, &port));
  const strop_tensor frame = new_buffer(&port);
  check(strop_engine_output(engine, 0, &port));
  const strop_tensor result = new_buffer(&port);

  // The context holds this stream's state. Other streams could share the engine, each with its own.
  strop_context* context = NULL;
  check(strop_context_new(engine, &context));

  const size_t frame_bytes = strop_tensor_bytes(&frame);
  for (size_t bytes; (bytes = fread(frame.data, 1, frame_bytes, stdin)) > 0;) {
    memset((char*)frame.data + bytes, 0, frame_bytes - bytes);
    check(strop_context_run(context, &frame, 1, &result, 1));
    if (fwrite(result.data, strop_tensor_bytes(&result), 1, stdout) != 1 || fflush(stdout) != 0) {
      stop("cannot write the results");
    }
  }

  free(frame.data);
  free(result.data);
  strop_context_free(context);
  strop_engine_free(engine);
  return 0;
}
