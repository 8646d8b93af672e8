#include "cuda/compiler.h"

#include <nvrtc.h>

#include <memory>

#include "base/hash.h"
#include "cuda/chip.h"
#include "cuda/driver.h"
#include "cuda/kernel_files.h"

#define STROP_NVRTC(function, ...) check_nvrtc(STROP_IMPORT(nvrtc(), function)(__VA_ARGS__), #function)

namespace strop::cuda {
namespace {

const SharedLibrary& nvrtc() {
  static const SharedLibrary library = with_context(
      "the CUDA back end needs NVRTC, which comes with the CUDA toolkit and must be on the library path",
      [] { return SharedLibrary(fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000)); });
  return library;
}

void check_nvrtc(nvrtcResult result, const char* function) {
  if (result != NVRTC_SUCCESS) {
    fail("{} failed: {}", function, STROP_IMPORT(nvrtc(), nvrtcGetErrorString)(result));
  }
}

std::string architecture_option(const CodeTarget& target) {
  // Hopper's warp groups need the variant that no later GPU runs.
  return fmt::format("--gpu-architecture={}_{}{}", target.portable ? "compute" : "sm", target.architecture,
                     target.architecture == kHopper ? "a" : "");
}

/// One of a program's results, through NVRTC's pair of functions for it.
std::string result_of(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, std::size_t*),
                      nvrtcResult (*get)(nvrtcProgram, char*)) {
  std::size_t size = 0;
  check_nvrtc(get_size(program, &size), "reading NVRTC's result");
  std::string result(size, '\0');
  check_nvrtc(get(program, result.data()), "reading NVRTC's result");
  return result;
}

std::string compiler_identity() {
  int major = 0;
  int minor = 0;
  STROP_NVRTC(nvrtcVersion, &major, &minor);
  std::string all = fmt::format("NVRTC {}.{}", major, minor);
  for (const KernelFile& file : kernel_files()) {
    all += file.text;
  }
  return fingerprint(all);
}

}  // namespace

std::string compile(const std::string& source, const CodeTarget& target) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  STROP_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", names.size(), texts.data(),
              names.data());
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> cleanup(
      &program, STROP_IMPORT(nvrtc(), nvrtcDestroyProgram));

  const std::string architecture = architecture_option(target);
  const std::array options = {architecture.c_str(), "--std=c++20", "--device-as-default-execution-space",
                              "--minimal"};
  if (STROP_IMPORT(nvrtc(), nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    fail("a kernel does not compile:\n{}\n{}", source,
         result_of(program, STROP_IMPORT(nvrtc(), nvrtcGetProgramLogSize),
                   STROP_IMPORT(nvrtc(), nvrtcGetProgramLog)));
  }
  if (target.portable) {
    return result_of(program, STROP_IMPORT(nvrtc(), nvrtcGetPTXSize), STROP_IMPORT(nvrtc(), nvrtcGetPTX));
  }
  return result_of(program, STROP_IMPORT(nvrtc(), nvrtcGetCUBINSize), STROP_IMPORT(nvrtc(), nvrtcGetCUBIN));
}

std::string code_key(const std::string& source, const CodeTarget& target) {
  static const std::string identity = compiler_identity();
  return fingerprint(identity + architecture_option(target) + source);
}

BackgroundCompiler::~BackgroundCompiler() {
  // All are told before any is waited for, or the others would go on taking work.
  for (std::jthread& worker : workers_) {
    worker.request_stop();
  }
}

const std::shared_future<std::string>& BackgroundCompiler::job_for(const std::string& source) {
  std::shared_future<std::string>& job = jobs_[source];
  if (!job.valid()) {
    job = std::async(std::launch::deferred, compile, source, target_);  // runs in the first thread that waits
  }
  return job;
}

void BackgroundCompiler::request(const std::string& source) {
  if (jobs_.contains(source)) {
    return;
  }
  const std::lock_guard lock(mutex_);
  waiting_.push_back(job_for(source));
  has_work_.notify_one();
  if (std::ssize(workers_) < most_workers_) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

const std::string& BackgroundCompiler::code_of(const std::string& source) {
  return job_for(source).get();
}

void BackgroundCompiler::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    const std::shared_future<std::string> job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    job.wait();
    lock.lock();
  }
}

}  // namespace strop::cuda
