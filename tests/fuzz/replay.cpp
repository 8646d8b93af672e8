// Feeds a corpus, which has a folder for each target, to the targets without libFuzzer.
//
//   fuzz_replay run CORPUS            every file as it is
//   fuzz_replay mutate CORPUS COUNT   so many seeded mutations for each target; failing ones stay in CORPUS
//   fuzz_replay seed CORPUS           adds engines and caches, made from its models

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "fuzz/targets.h"

namespace strop::fuzz {
namespace {

namespace fs = std::filesystem;

using MakeCase = std::function<std::string(std::size_t number)>;

/// In memory that outlives a process that crashes.
struct Tally {
  std::size_t done = 0;
  std::size_t accepted = 0;
};

/// Ends the process where a case takes so much processor time that it counts as a hang.
void start_watchdog() {
  constexpr itimerval kPatience = {.it_value = {.tv_sec = 20}};
  setitimer(ITIMER_PROF, &kPatience, nullptr);
}

/// Tries the cases in a child process, and in a new one after each failure. Returns those that failed.
std::vector<std::size_t> try_cases(const Target& target, std::size_t count, const MakeCase& make_case) {
  void* const shared =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Tally& tally = *new (shared) Tally;
  std::vector<std::size_t> failures;
  while (tally.done < count) {
    std::fflush(stdout);
    const pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
      for (; tally.done < count; ++tally.done) {
        start_watchdog();
        tally.accepted += accepts(target, make_case(tally.done)) ? 1 : 0;
      }
      std::exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0) {
      failures.push_back(std::min(tally.done++, count - 1));  // A leak shows only after the last.
    }
  }
  fmt::print("{}: {} tried, {} accepted, {} failed\n", target.name, count, tally.accepted, failures.size());
  return failures;
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code missing;
  std::vector<fs::path> files(fs::directory_iterator(folder, missing), {});
  std::ranges::sort(files);
  return files;
}

std::string content_of(const fs::path& path) {
  return std::string(read_file(path).text());
}

/// Returns the files that fail.
std::vector<fs::path> replay(const Target& target, const fs::path& corpus) {
  const std::vector<fs::path> files = files_in(corpus / target.name);
  const auto make_case = [&](std::size_t number) { return content_of(files[number]); };
  std::vector<fs::path> failed;
  for (const std::size_t number : try_cases(target, files.size(), make_case)) {
    failed.push_back(files[number]);
  }
  return failed;
}

/// Writes the mutations that fail, and returns their files.
std::vector<fs::path> replay_mutated(const Target& target, const fs::path& corpus, std::size_t count) {
  const std::vector<fs::path> files = files_in(corpus / target.name);
  const auto make_case = [&](std::size_t number) {
    std::mt19937_64 random(number);
    const auto any_file = [&] { return content_of(files[random() % files.size()]); };
    std::string file = any_file();
    for (std::size_t changes = 1 + number % 3; changes > 0; --changes) {
      const std::string donor = random() % 2 == 0 ? file : any_file();
      file = mutate(file, donor, target.encoding, random());
    }
    return file;
  };
  std::vector<fs::path> failed;
  for (const std::size_t number : try_cases(target, files.empty() ? 0 : count, make_case)) {
    failed.push_back(corpus / fmt::format("{}-{}", target.name, number));
    write_bytes(failed.back(), make_case(number));
  }
  return failed;
}

int run_command(const std::vector<std::string>& words) {
  const auto is = [&](std::string_view command, std::size_t arguments) {
    return words.size() == arguments + 1 && words[0] == command;
  };
  if (is("seed", 1)) {
    add_engines_and_caches(words[1]);
    return 0;
  }
  if (!(is("run", 1) || is("mutate", 2)) || !fs::is_directory(words[1])) {
    fmt::print(stderr, "usage: fuzz_replay (run CORPUS | mutate CORPUS COUNT | seed CORPUS)\n");
    return 2;
  }
  int status = 0;
  for (const Target& target : all_targets()) {
    for (const fs::path& file :
         is("run", 1) ? replay(target, words[1]) : replay_mutated(target, words[1], std::stoul(words[2]))) {
      fmt::print("  {} crashes or hangs\n", file.string());
      status = 1;
    }
  }
  return status;
}

}  // namespace
}  // namespace strop::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): any exception but an Error from a target is a finding
int main(int count, char** words) {
  return strop::fuzz::run_command({words + 1, words + count});
}
