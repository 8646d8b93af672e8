#include "report/node_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "measure/profile.h"
#include "report/table.h"

namespace strop {
namespace {

struct Field {
  std::string_view heading;
  std::string_view csv_heading;  ///< empty where the CSV lacks the column
  std::size_t width = 0;
};

constexpr Field kNodeFields[] = {{"[node type]", "node type", 24},
                                 {"[start]", "", 17},
                                 {"[first]", "first", 9},
                                 {"[avg ms]", "avg_ms", 9},
                                 {"[%]", "%", 8},
                                 {"[cdf%]", "cdf%", 8},
                                 {"[mem KB]", "mem KB", 10},
                                 {"[times called]", "times called", 9},
                                 {"[Name]", "name", 0}};

constexpr Field kTypeFields[] = {{"[Node type]", "node type", 24},
                                 {"[count]", "count", 9},
                                 {"[avg ms]", "avg_ms", 10},
                                 {"[avg %]", "avg %", 11},
                                 {"[cdf %]", "cdf %", 11},
                                 {"[mem KB]", "mem KB", 10},
                                 {"[times called]", "times called", 10}};

std::string format_counts(const std::vector<double>& values) {
  if (values.empty()) {
    return "count=0";
  }
  const Statistics summary = summarize(values);
  if (summary.min == summary.max) {
    return fmt::format("count={} curr={:.0f}{}", summary.count, summary.min,
                       summary.count > 1 ? "(all same)" : "");
  }
  return fmt::format("count={} first={:.0f} curr={:.0f} min={:.0f} max={:.0f} avg={:g} std={:.0f}",
                     summary.count, values.front(), values.back(), summary.min, summary.max, summary.mean,
                     summary.deviation);
}

std::string thousandths(double value) {
  return fmt::format("{:.3f}", value);
}

/// The type as one word, since readers split rows at spaces.
std::string one_word(std::string type) {
  std::erase(type, ' ');
  return type;
}

class NodeTableWriter {
 public:
  NodeTableWriter(std::span<const TimedLayer> layers, double total, bool as_csv)
      : layers_(layers), total_(total), as_csv_(as_csv) {}

  std::string nodes(std::string_view title, double (*score)(const TimedLayer&), std::size_t count) const {
    if (count == 0) {
      return {};
    }
    std::vector<Row> rows;
    double so_far = 0;
    for (const std::size_t position : ranked(layers_, score, count)) {
      const TimedLayer& timed = layers_[position];
      so_far += timed.mean;
      rows.push_back({one_word(timed.layer.type), thousandths(timed.start * 1e3),
                      thousandths(timed.first * 1e3), thousandths(timed.mean * 1e3), share(timed.mean),
                      share(so_far), thousandths(static_cast<double>(timed.output_bytes()) / 1e3),
                      fmt::format("{:.0f}", timed.calls), timed.layer.name});
    }
    return table(title, kNodeFields, rows);
  }

  std::string types() const {
    std::vector<Row> rows;
    double so_far = 0;
    for (const TypeTotal& type : totals_by_type(layers_, &TimedLayer::mean)) {
      so_far += type.seconds;
      rows.push_back({one_word(type.type), std::to_string(type.layers), thousandths(type.seconds * 1e3),
                      share(type.seconds), share(so_far),
                      thousandths(static_cast<double>(type.output_bytes) / 1e3),
                      fmt::format("{:.0f}", type.calls)});
    }
    return fmt::format("Number of nodes executed: {}\n", layers_.size()) +
           table("Summary by node type", kTypeFields, rows);
  }

 private:
  std::string share(double seconds) const {
    return thousandths(total_ > 0 ? 100 * seconds / total_ : 0) + '%';
  }

  std::string line(std::span<const Field> fields, const Row& cells) const {
    std::string text;
    for (std::size_t at = 0; at < fields.size(); ++at) {
      std::string cell = printable(cells[at]);
      if (!as_csv_) {
        text += fmt::format("\t{}{}", std::string(std::max(fields[at].width, cell.size()) - cell.size(), ' '),
                            cell);
      } else if (!fields[at].csv_heading.empty()) {
        std::ranges::replace(cell, ',', '\t');  // the format has no quoting
        text += (at == 0 ? "" : ", ") + cell;
      }
    }
    return text + '\n';
  }

  std::string table(std::string_view title, std::span<const Field> fields,
                    const std::vector<Row>& rows) const {
    Row headings;
    for (const Field& field : fields) {
      headings.emplace_back(as_csv_ ? field.csv_heading : field.heading);
    }
    std::string text = fmt::format("{0:=<30} {1} {0:=<30}\n{2}", "", title, line(fields, headings));
    for (const Row& row : rows) {
      text += line(fields, row);
    }
    return text + '\n';
  }

  std::span<const TimedLayer> layers_;
  double total_;
  bool as_csv_;
};

}  // namespace

std::string format_microsecond_counts(std::span<const double> seconds) {
  std::vector<double> microseconds(seconds.size());
  std::ranges::transform(seconds, microseconds.begin(), [](double time) { return std::round(time * 1e6); });
  return format_counts(microseconds);
}

std::string format_node_tables(std::span<const TimedLayer> layers, std::span<const double> totals,
                               const NodeTables& tables) {
  const auto by_mean = [](const TimedLayer& layer) { return layer.mean; };
  const auto by_output = [](const TimedLayer& layer) { return static_cast<double>(layer.output_bytes()); };
  double seconds = 0;
  double bytes = 0;
  for (const TimedLayer& layer : layers) {
    seconds += by_mean(layer);
    bytes += by_output(layer);
  }

  const NodeTableWriter writer(layers, seconds, tables.as_csv);
  std::string text = writer.nodes("Run Order", by_run_order, tables.in_run_order) +
                     writer.nodes("Top by Computation Time", by_mean, tables.by_time) +
                     writer.nodes("Top by Memory Use", by_output, tables.by_memory) +
                     (tables.by_type ? writer.types() : "");
  if (tables.summary) {
    text += fmt::format("Timings (microseconds): {}\nMemory (bytes): {}\n{} nodes observed\n\n",
                        format_microsecond_counts(totals),
                        format_counts(std::vector<double>(totals.size(), bytes)), layers.size());
  }
  return text;
}

}  // namespace strop
