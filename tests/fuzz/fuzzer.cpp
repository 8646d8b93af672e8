// libFuzzer's way into the targets: fuzzer --target=NAME CORPUS [libFuzzer's options]

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "fuzz/targets.h"
#include "strop/memory.h"

namespace {

const strop::fuzz::Target* target = nullptr;

std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

std::size_t write_mutation(std::string_view file, std::string_view donor, unsigned seed, std::uint8_t* out,
                           std::size_t room) {
  const std::string changed = strop::fuzz::mutate(file, donor, target->encoding, seed).substr(0, room);
  std::ranges::copy(changed, out);
  return changed.size();
}

}  // namespace

extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const strop::fuzz::Target& each : strop::fuzz::all_targets()) {
    if (std::count(*words, *words + *count, fmt::format("--target={}", each.name)) > 0) {
      target = &each;
    }
  }
  if (target == nullptr) {
    fmt::print(stderr, "usage: fuzzer --target=NAME CORPUS [libFuzzer's options]\n");
    std::exit(2);
  }
  // Large tensors find nothing that small ones do not, and take all the time.
  strop::set_memory_limit(16 << 20);
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  strop::fuzz::accepts(*target, text_of(data, size));
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  return seed % 4 == 0 ? LLVMFuzzerMutate(data, size, room)
                       : write_mutation(text_of(data, size), text_of(data, size), seed, data, room);
}

std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size, const std::uint8_t* donor,
                                      std::size_t donor_size, std::uint8_t* out, std::size_t room,
                                      unsigned seed) {
  return write_mutation(text_of(data, size), text_of(donor, donor_size), seed, out, room);
}
}
