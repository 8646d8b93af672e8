#include "cpu/tactics/table.h"

#include <map>

namespace strop::cpu {
namespace {

std::vector<Tactic> make_table(Isa isa) {
  std::vector<Tactic> table;
  add_direct_tactics(table, isa);
  add_winograd_tactics(table, isa);
  add_compact_winograd_tactics(table);
  add_channelwise_tactics(table);
  add_matmul_tactics(table, isa);
  add_elementwise_tactics(table);
  add_fourier_tactics(table);
  add_normalize_tactics(table);
  add_attention_tactics(table, isa);
  add_ordered_tactics(table);
  add_recurrent_tactics(table);
  add_resize_tactics(table);
  add_sampling_tactics(table);
  add_typed_tactics(table);
  add_pad_tactics(table);
  add_plugin_tactics(table);
  add_indexing_tactics(table);
  add_reduction_tactics(table);
  add_integer_direct_tactics(table, isa);
  add_integer_channelwise_tactics(table, isa);
  add_integer_winograd_tactics(table, isa);
  add_integer_matmul_tactics(table, isa);
  add_integer_elementwise_tactics(table);
  return table;
}

}  // namespace

const std::vector<Tactic>& tactics(Isa isa) {
  static const auto tables = [] {
    std::map<Isa, std::vector<Tactic>> result;
    for (const Isa supported : supported_isas()) {
      result[supported] = make_table(supported);
    }
    return result;
  }();
  return tables.at(isa);
}

}  // namespace strop::cpu
