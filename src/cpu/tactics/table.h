#pragma once

// Each file of this folder adds its rows to the table of tactics.

#include <vector>

#include "cpu/tactic.h"

namespace strop::cpu {

void add_direct_tactics(std::vector<Tactic>& table, Isa isa);
void add_winograd_tactics(std::vector<Tactic>& table, Isa isa);
void add_compact_winograd_tactics(std::vector<Tactic>& table);
void add_channelwise_tactics(std::vector<Tactic>& table);
void add_matmul_tactics(std::vector<Tactic>& table, Isa isa);
void add_elementwise_tactics(std::vector<Tactic>& table);
void add_fourier_tactics(std::vector<Tactic>& table);
void add_normalize_tactics(std::vector<Tactic>& table);
void add_attention_tactics(std::vector<Tactic>& table, Isa isa);
void add_ordered_tactics(std::vector<Tactic>& table);
void add_recurrent_tactics(std::vector<Tactic>& table);
void add_resize_tactics(std::vector<Tactic>& table);
void add_sampling_tactics(std::vector<Tactic>& table);
void add_typed_tactics(std::vector<Tactic>& table);
void add_pad_tactics(std::vector<Tactic>& table);
void add_plugin_tactics(std::vector<Tactic>& table);
void add_indexing_tactics(std::vector<Tactic>& table);
void add_reduction_tactics(std::vector<Tactic>& table);
void add_integer_direct_tactics(std::vector<Tactic>& table, Isa isa);
void add_integer_channelwise_tactics(std::vector<Tactic>& table, Isa isa);
void add_integer_winograd_tactics(std::vector<Tactic>& table, Isa isa);
void add_integer_matmul_tactics(std::vector<Tactic>& table, Isa isa);
void add_integer_elementwise_tactics(std::vector<Tactic>& table);

}  // namespace strop::cpu
