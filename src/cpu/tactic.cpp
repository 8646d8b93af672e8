#include "cpu/tactic.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/query.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

/// The first of the products that use this node's matrix in the same way, as the trips of an unrolled loop
/// do.
std::int64_t owner_of_weights(const Node& node) {
  std::int64_t id = node.id;
  if (is_matrix_product(node.op)) {
    constexpr std::size_t kMostUsers = 64;  // Each of many products would search them all.
    const std::span<Node* const> users = node.inputs[1]->users;
    for (const Node* user : users.first(std::min(users.size(), kMostUsers))) {
      if (is_matrix_product(user->op) && user->inputs[1] == node.inputs[1] &&
          has_transposed_weights(user->op) == has_transposed_weights(node.op)) {
        id = std::min(id, user->id);
      }
    }
  }
  return id;
}

void prepare_reference(Job& job) {
  std::vector<DType> dtypes;
  for (const Value* input : job.node.inputs) {
    dtypes.push_back(input->dtype);
  }
  const auto run = [op = job.node.op, epilogue = job.node.epilogue, dtypes, inputs = job.inputs,
                    outputs = job.outputs](std::int64_t /*task*/, const Frame& frame) {
    const auto address = [&](const Layout& layout, DType dtype) {
      return frame.at<std::byte>(layout.buffer, layout.offset * static_cast<std::int64_t>(size_of(dtype)));
    };
    std::vector<Tensor> operands;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      operands.emplace_back(dtypes[i], inputs[i].shape, address(inputs[i], dtypes[i]));
    }
    const std::vector<Tensor> results = reference::evaluate_fused(op, epilogue, operands);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(results[i].data(), results[i].byte_size(), address(outputs[i], results[i].dtype()));
    }
  };
  job.steps.push_back({.run = run});
}

}  // namespace

Layout Job::temporary(const Shape& shape, DType dtype) {
  temporaries_.push_back(static_cast<int>(buffers_.size()));
  buffers_.push_back({Buffer::Kind::temporary, element_count(shape) * size_of(dtype)});
  return Layout::dense(temporaries_.back(), shape);
}

const float* Job::pack(const std::string& form, std::int64_t count, const std::function<void(float*)>& fill) {
  if (std::ranges::any_of(node.inputs, &Value::specialized)) {
    // These weights were computed from this plan's shapes, so no other plan may share them.
    const Tensor own(DType::f32, {count});
    fill(own.values<float>().data());
    packed_.push_back({{own.data(), own.byte_size()}, std::make_shared<Tensor>(own)});
    return own.values<float>().data();
  }
  packed_.push_back(store_.obtain(fmt::format("{} {}", owner_of_weights(node), form), count * sizeof(float),
                                  [&](std::byte* bytes) { fill(reinterpret_cast<float*>(bytes)); }));
  return reinterpret_cast<const float*>(packed_.back().span.data());
}

Layout Job::adopt(const float* packed, const Shape& shape) {
  const Tensor tensor(DType::f32, shape, const_cast<float*>(packed));
  buffers_.push_back({Buffer::Kind::constant, tensor.byte_size(), tensor});
  return Layout::dense(static_cast<int>(buffers_.size()) - 1, shape);
}

bool Tactic::is_admitted_by(const Permit& permit) const {
  const bool needs_permit = precision != Precision::fp32 && precision != Precision::int8;
  return (!needs_permit || precision == permit.precision) && (plain_sum || !permit.plain_sums);
}

const Tactic& reference_tactic() {
  static const Tactic tactic = {"reference", Access::dense, [](const Problem&) { return Cost{}; },
                                prepare_reference};
  return tactic;
}

Cost one_pass(const Problem& problem) {
  const auto bytes_of = [](const Value* value) {
    return static_cast<double>(element_count(to_shape(value->shape)) * size_of(value->dtype));
  };
  const double bytes = bytes_of(problem.node.inputs[0]) + bytes_of(problem.node.output());
  return {problem.machine.seconds_to_stream(bytes, bytes)};
}

bool tolerate_rounding(std::span<const float> weights) {
  return std::ranges::any_of(weights, [](float weight) { return weight != std::trunc(weight); }) &&
         std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); });
}

bool is_plain_float(const Node& node) {
  const auto is_plain = [](const Value* value) {
    return value->dtype == DType::f32 && std::ranges::find(value->shape, Dim(0)) == value->shape.end();
  };
  return std::ranges::all_of(node.inputs, is_plain) && std::ranges::all_of(node.outputs, is_plain);
}

}  // namespace strop::cpu
