// Element-wise programs from bytes or to them: by table where there is one, and otherwise in floats.

#include <algorithm>

#include "cpu/tactics/byte_interpreter.h"
#include "cpu/tactics/byte_table.h"
#include "cpu/tactics/programs.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"

namespace strop::cpu {
namespace {

/// The widest block of floats, and of bytes.
constexpr std::int64_t kWidestStage = 1024;
constexpr std::int64_t kWidestLookUp = 16384;

/// The inputs and then the output, broadcast to one shape of as few and as long rows as they allow.
std::vector<Layout> in_longest_rows(const Job& job) {
  std::vector<Layout> layouts = in_one_shape(job.inputs, job.outputs[0]);
  std::vector<Layout> merged = layouts;
  merge_axes(merged, merged.front().rank());
  if (std::ranges::all_of(merged, has_rows)) {
    return merged;
  }
  for (Layout& layout : layouts) {
    if (layout.rank() == 0) {
      layout = {layout.buffer, layout.offset, {1}, {1}};
    }
  }
  return layouts;
}

/// The step that calls `body(rows, columns, frame)` on blocks of the output, seen in `shape`.
template <class Body>
Step block_step(const Job& job, const Shape& shape, std::int64_t most_rows, std::int64_t pitch,
                double seconds, const Body& body) {
  const auto run = [=, width = shape.back()](Range elements, const Frame& frame) {
    if (width == pitch && elements.begin % width == 0 && elements.end % width == 0) {
      for_each_block({elements.begin / width, elements.end / width}, most_rows, [&](Range rows) {
        body(rows, {0, width}, frame);
      });
      return;
    }
    for_each_period(elements, width, [&](std::int64_t row, Range columns) {
      for (; !columns.empty(); columns.begin += pitch) {
        body({row, row + 1}, intersection(columns, {0, columns.begin + pitch}), frame);
      }
    });
  };
  const std::int64_t count = element_count(shape);
  const std::int64_t line = job.outputs[0].rank() > 0 ? job.outputs[0].shape.back() : 1;
  Step step = shared_step(job.machine, seconds, {count, pitch}, run);
  step.bands = bands_of_lines(count / line, [run, line](Range lines, const Frame& frame) {
    run({lines.begin * line, lines.end * line}, frame);
  });
  return step;
}

std::optional<Cost> assess_integer_elementwise(const Problem& problem) {
  const Node& node = problem.node;
  const auto* chain = node.as<op::IntegerElementwise>();
  if (chain == nullptr || chain->program.empty() || !ByteInterpreter::takes(node.inputs, *node.output())) {
    return std::nullopt;
  }
  const double count = problem.output_size();
  return Cost{problem.machine.seconds_for(count * (instruction_count(chain->program) + 8))};
}

void prepare_integer_elementwise(Job& job) {
  const std::vector<Layout> layouts = in_longest_rows(job);
  std::vector<ByteInterpreter::Operand> inputs;
  for (const Value* input : job.node.inputs) {
    inputs.push_back(ByteInterpreter::Operand::of(*input, layouts[inputs.size()]));
  }
  const std::int64_t pitch = std::min(layouts.back().shape.back(), kWidestStage);
  const ByteInterpreter interpreter(job.node.as<op::IntegerElementwise>()->program, inputs,
                                    {layouts.back(), job.node.output()->dtype}, false, pitch,
                                    job.machine.isa);
  job.steps.push_back(block_step(
      job, layouts.back().shape, interpreter.most_rows(), pitch, assess_integer_elementwise(job)->seconds,
      [interpreter](Range rows, Range columns, const Frame& frame) {
        interpreter.run(rows, columns, frame, reinterpret_cast<float*>(frame.scratch));
      }));
  job.steps.back().scratch_bytes = interpreter.scratch_floats() * sizeof(float);
}

/// The table of a whole program from one tensor of bytes to another.
std::optional<ByteTable> table_of(const Node& node) {
  const auto* chain = node.as<op::IntegerElementwise>();
  if (chain == nullptr || !is_byte(chain->dtype) || !is_byte(node.inputs[0]->dtype) ||
      node.inputs[0]->shape != node.output()->shape) {
    return std::nullopt;
  }
  std::vector<float> values(ByteTable::kSize);
  for (int code = 0; code < std::ssize(values); ++code) {
    values[code] = static_cast<float>(node.inputs[0]->dtype == DType::i8 ? (code ^ 0x80) - 0x80 : code);
  }
  const auto table = ByteTable::of(chain->program, values, std::span(node.inputs).subspan(1), chain->dtype);
  return table && table->is_complete ? table : std::nullopt;
}

double look_up_seconds(const Problem& problem) {
  return problem.machine.seconds_for(5 * problem.output_size());
}

std::optional<Cost> assess_integer_table(const Problem& problem) {
  return table_of(problem.node) ? std::optional(Cost{look_up_seconds(problem)}) : std::nullopt;
}

void prepare_integer_table(Job& job) {
  const std::vector<Layout> layouts = in_longest_rows(job);
  const auto body = [table = *table_of(job.node), from = TypedRows(layouts.front(), DType::u8),
                     to = TypedRows(layouts.back(), DType::u8),
                     look_up = kernels<IntegerLineKernels>(job.machine.isa).look_up](
                        Range rows, Range columns, const Frame& frame) {
    look_up({table.entries.data(), rows.size(), columns.size(), from.at(rows.begin, columns.begin, frame),
             from.stride(), to.at(rows.begin, columns.begin, frame), to.stride()});
  };
  const Shape& shape = layouts.back().shape;
  job.steps.push_back(block_step(job, shape, kWidestLookUp, std::min(shape.back(), kWidestLookUp),
                                 look_up_seconds(job), body));
}

}  // namespace

void add_integer_elementwise_tactics(std::vector<Tactic>& table) {
  table.push_back(
      {"integer_elementwise", Access::pitched, assess_integer_elementwise, prepare_integer_elementwise});
  table.push_back({"integer_table", Access::pitched, assess_integer_table, prepare_integer_table});
}

}  // namespace strop::cpu
