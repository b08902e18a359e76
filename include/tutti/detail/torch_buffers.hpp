#pragma once

#include <tutti/detail/adapter.hpp>
#include <tutti/detail/torch_layout.hpp>
#include <tutti/when_all.hpp>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace tutti::train::detail {

/// A module's buffers, such as a batch norm's running means, which each member's forward pass changes in its own way.
class TorchBuffers {
public:
    void add(const TrainerAccess& trainer, const std::string& name, const torch::Tensor& buffer) {
        const NamedTensor memory = in_memory_order(name, buffer);
        trainer.add_module_state(memory.name, memory.tensor);
        buffers_.push_back({name, buffer, buffer.variable_data()});
        groups_[{buffer.scalar_type(), buffer.device().type()}].push_back(memory.tensor.view(-1));
    }

    /// Puts the values of any buffer that the module has given new memory back into the memory that the trainer has.
    void read() {
        for (const Kept& kept : buffers_) {
            if (kept.buffer.data_ptr() == kept.memory.data_ptr()) continue;
            if (kept.buffer.sizes() != kept.memory.sizes() ||
                !kept.buffer.options().type_equal(kept.memory.options())) {
                throw Error(
                    Errc::invalid_argument,
                    "buffer \"" + kept.name + "\" has another shape or type than at first; make a new DataParallel");
            }
            kept.buffer.set_data(kept.memory.copy_(kept.buffer.detach()));
        }
    }

    /// All buffers of one type travel together.
    Task<> broadcast(ProcessSet set, int root) {
        read();
        if (set.size() == 1) co_return;
        std::vector<torch::Tensor> packs;
        std::vector<Future<>> copies;
        for (const auto& [kind, group] : groups_) {
            packs.push_back(torch::cat(group));
            copies.push_back(set.broadcast(packs.back(), {.root = root, .name = "the module's buffers"}));
        }
        co_await when_all(copies);
        if (set.rank() == root) co_return;
        for (auto pack = packs.begin(); const auto& [kind, group] : groups_) {
            std::int64_t offset = 0;
            for (const torch::Tensor& memory : group)
                memory.copy_(pack->narrow(0, std::exchange(offset, offset + memory.numel()), memory.numel()));
            ++pack;
        }
    }

private:
    struct Kept {
        std::string name;
        torch::Tensor buffer;
        torch::Tensor memory;  // whatever becomes of the module
    };

    std::vector<Kept> buffers_;
    std::map<std::pair<torch::ScalarType, torch::DeviceType>, std::vector<torch::Tensor>> groups_;
};

}  // namespace tutti::train::detail
