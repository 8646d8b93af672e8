#pragma once

// A plan as plain data, which can be made and looked at without a GPU.

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "plan/arena.h"
#include "plan/backend.h"

namespace strop::cuda {

/// A block of memory that steps use.
struct Memory {
  enum class Kind : std::uint8_t {
    port,       ///< an input or output of the plan
    temporary,  ///< in the arena
    constant,
    pinned,  ///< on the host, where kernels reach it too
  };

  Kind kind = Kind::temporary;
  DType dtype = DType::f32;
  std::size_t bytes = 0;

  /// A constant is this tensor or else, if it has a key, what `pack` writes for the weight store.
  Tensor constant = {};
  std::string key = {};
  std::function<void(std::byte*)> pack = nullptr;

  /// For a pinned word by which a kernel reports bad data: what to say if it is not zero.
  std::string fault = {};
};

struct Address {
  int memory = 0;
  std::size_t offset = 0;
};

/// A kernel named "run", whose one parameter is the array of the step's addresses.
struct KernelCall {
  std::string source;
  std::array<unsigned, 3> blocks = {1, 1, 1};
  int threads = 1;
  std::size_t shared_bytes = 0;
};

/// Work that a library puts on a stream. It never touches a port, whose address may change.
struct LibraryCall {
  std::function<void(std::span<std::byte* const> addresses, Stream stream)> enqueue;
};

/// A plan for the CPU. Its inputs and then its outputs are the step's addresses, all of them pinned.
struct HostCall {
  std::shared_ptr<const Plan> plan;
  std::size_t input_count = 0;
};

struct Step {
  std::variant<KernelCall, LibraryCall, HostCall> call;
  std::vector<Address> addresses;
  BufferUse use;  ///< of memories
  int layer = 0;
};

/// The step's addresses, given where each memory begins.
void resolve(const Step& step, std::span<std::byte* const> bases, std::vector<std::byte*>& addresses);

struct Outline {
  /// The plan's inputs come first, and then its outputs.
  std::vector<Memory> memories;
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  /// In an order in which they could run.
  std::vector<Step> steps;
  std::vector<Layer> layers;
};

/// The steps of one layer, and the memories that they add. Number -1 stands for the first of those, -2 for
/// the second, and so on.
struct Fragment {
  std::vector<Memory> memories;
  std::vector<Step> steps;
};

/// Adds the fragment's steps, as those of the outline's last layer. `translate` gives the outline's number
/// for each memory that is not the fragment's own.
void append(Fragment fragment, Outline& outline, const std::function<int(int)>& translate = std::identity());

}  // namespace strop::cuda
