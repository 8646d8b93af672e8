// A plug-in's kernel, as one task.

#include <array>
#include <memory>

#include "cpu/tactics/table.h"
#include "graph/plugin_call.h"

namespace strop::cpu {
namespace {

std::optional<Cost> assess_plugin(const Problem& problem) {
  if (problem.node.as<op::Custom>() == nullptr) {
    return std::nullopt;
  }
  return problem.node.inputs.empty() ? Cost() : one_pass(problem);
}

void prepare_plugin(Job& job) {
  struct Place {
    int buffer;
    std::int64_t byte_offset;
  };
  std::vector<Place> places;
  const auto add_places = [&](const std::vector<Value*>& values, const std::vector<Layout>& layouts) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      const auto width = static_cast<std::int64_t>(size_of(values[index]->dtype));
      places.push_back({layouts[index].buffer, layouts[index].offset * width});
    }
  };
  add_places(job.node.inputs, job.inputs);
  add_places(job.node.outputs, job.outputs);

  const auto call = std::make_shared<const PluginCall>(*job.node.as<op::Custom>(), job.node.op_inputs());
  const auto run = [call, places](std::int64_t /*task*/, const Frame& frame) {
    std::array<std::byte*, PluginCall::kMostTensors> addresses;
    std::ranges::transform(places, addresses.begin(), [&](const Place& place) {
      return frame.at<std::byte>(place.buffer, place.byte_offset);
    });
    call->run(std::span(addresses).first(places.size()));
  };
  job.steps.push_back({.run = run});
}

}  // namespace

void add_plugin_tactics(std::vector<Tactic>& table) {
  table.push_back({"plugin", Access::dense, assess_plugin, prepare_plugin});
}

}  // namespace strop::cpu
