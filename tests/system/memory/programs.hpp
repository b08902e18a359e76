// Small programs for two ranks. Their own allocations are spared, so each one that fails is tutti's.
#pragma once

#include <tutti/runtime.hpp>

namespace memory {

void one_sum(tutti::Runtime& runtime);
void collectives(tutti::Runtime& runtime);
void ragged_and_values(tutti::Runtime& runtime);
void messages(tutti::Runtime& runtime);
void new_sets(tutti::Runtime& runtime);
void shrinking(tutti::Runtime& runtime);
void futures_and_callbacks(tutti::Runtime& runtime);
void tasks(tutti::Runtime& runtime);
void named_collectives(tutti::Runtime& runtime);
void checkpoint(tutti::Runtime& runtime);
void training(tutti::Runtime& runtime);
void elastic_training(tutti::Runtime& runtime);
void large_exchanges(tutti::Runtime& runtime);

}  // namespace memory
