#pragma once

#include <tutti/train/checkpoint.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "train/checkpoint/host_copies.hpp"
#include "train/elastic/redistribution.hpp"

namespace tutti::train::detail {

/// This member's copies of its state, with the backups that it keeps. They outlast every change of members.
/// There are two. A new commit overwrites the unconfirmed one, and the confirmed one is given up only once all members
/// are known to have the new one. So whenever a member is lost, the survivors have a commit in common.
class Commits {
public:
    explicit Commits(bool is_newcomer) noexcept : is_newcomer_(is_newcomer) {}

    /// A collective. Fills `state`, commits it and gives its step. If it stays as it is, that is committed as
    /// `first_step`, and the result is empty.
    Task<std::optional<std::int64_t>> restore(ProcessSet set, const Checkpoint& state, std::filesystem::path folder,
                                              std::int64_t first_step);

    /// A collective of the set that restored. The tensors of that call must still be there. Throws
    /// `Errc::mismatch` if members differ in one that they share.
    Task<> commit(ProcessSet set, std::int64_t step);

private:
    using HostCopies = tutti::detail::checkpoint::HostCopies;
    using Tensor = tutti::detail::checkpoint::Tensor;

    struct Commit {
        std::uint64_t number = 0;  ///< Zero unless it is whole, with its backups. Later commits have higher ones.
        std::int64_t step = 0;
        std::shared_ptr<const CommitLayout> layout;
        HostCopies parts;                   ///< By tensor.
        std::map<int, HostCopies> backups;  ///< By their owners' ranks. Tensors that are not shards are empty.
    };

    /// The commit to go back to, if `layout` is there.
    struct RestorePoint {
        std::uint64_t number = 0;
        std::int64_t step = 0;
        std::optional<CommitLayout> layout;
        std::string problem;  ///< Why there is none. Empty if training has not begun.
    };

    Task<RestorePoint> choose(ProcessSet set);
    Task<> fill_from(ProcessSet set, const RestorePoint& point);
    void clear_unconfirmed();
    void copy_state();
    Task<> exchange_backups(ProcessSet set);
    KeyedValues hash_shared_tensors() const;
    Task<> confirm(ProcessSet set, std::int64_t step, bool compares_tensors);

    bool is_newcomer_;        // so it cannot know whether training had begun
    bool has_begun_ = false;  // this member has made a commit
    std::uint64_t last_number_ = 0;
    std::vector<Tensor> tensors_;
    std::shared_ptr<const CommitLayout> layout_;
    std::shared_ptr<tutti::detail::checkpoint::KnownCheckpoints> known_;
    Commit confirmed_;
    Commit unconfirmed_;
};

}  // namespace tutti::train::detail
