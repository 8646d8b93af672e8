#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace strop::cuda {

/// What to compile for.
struct CodeTarget {
  int architecture = 0;
  /// Gives PTX, which any later GPU runs too, instead of machine code.
  bool portable = false;
};

/// Compiles a kernel's source with NVRTC, which needs no GPU.
std::string compile(const std::string& source, const CodeTarget& target);

/// Stands for all that decides the result of `compile`: the source, the files that it includes, the target
/// and the compiler's version.
std::string code_key(const std::string& source, const CodeTarget& target);

/// Compiles ahead of need on other threads. What nobody has asked for by its end is dropped.
class BackgroundCompiler {
 public:
  BackgroundCompiler(const CodeTarget& target, int threads) : target_(target), most_workers_(threads) {}
  BackgroundCompiler(const BackgroundCompiler&) = delete;
  BackgroundCompiler& operator=(const BackgroundCompiler&) = delete;
  ~BackgroundCompiler();

  /// Sources are taken up in the order of these calls.
  void request(const std::string& source);

  /// Waits for the code, or compiles it here if no thread has begun to.
  const std::string& code_of(const std::string& source);

 private:
  const std::shared_future<std::string>& job_for(const std::string& source);
  void work(const std::stop_token& stop);

  CodeTarget target_;
  int most_workers_;
  std::map<std::string, std::shared_future<std::string>> jobs_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::shared_future<std::string>> waiting_;  ///< under the mutex
  std::vector<std::jthread> workers_;
};

}  // namespace strop::cuda
