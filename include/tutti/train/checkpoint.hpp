#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

namespace tutti::train {

namespace detail {
class Commits;
}

struct SaveOptions {
    bool overwrite = false;   ///< Whether to replace a checkpoint that `save` would otherwise protect.
    bool background = false;  ///< Whether to return once the tensors are copied, and write the copy meanwhile.
};

/// Says what this rank's state is and where it lives, and saves and loads it together with the other members.
///
/// **Tensors.** All members add the same names with the same element types, in any order. A name is 1 to 1,024 bytes of
/// UTF-8, but not `__metadata__`; those that begin with `__trainer__/` are for a `Trainer`'s own state. A buffer may be
/// on the host or the device and must outlive the `Checkpoint`. It must not overlap another, and belongs to tutti
/// while a `save` or `load` runs. One of those runs at a time.
///
/// **The folder** holds one checkpoint, and must be on a file system that all members see.
///
/// **Errors.** Adding never throws an `Error`: a bad argument fails every later `save` and `load`. Those throw on all
/// members, and leave the set, the tensors and the folder's checkpoint as they were.
class TUTTI_API Checkpoint {
public:
    /// Makes a `duplicate` of `set`, so the members construct it in the same order as their other duplicates.
    explicit Checkpoint(ProcessSet set);
    Checkpoint(Checkpoint&&) noexcept;
    Checkpoint& operator=(Checkpoint&&) noexcept;

    /// Waits for a background save, even during an exception. So does assigning to a `Checkpoint`.
    ~Checkpoint();

    /// A tensor that is the same on all members. The first member's is written.
    void add(std::string_view name, Buffer tensor);

    /// A tensor that is the same within `sharers`, which are some of the members. Members may pass different sets, as
    /// from `split`; one that is not included in its `sharers` has a copy of its own.
    ///
    /// If n sets saved it, the i-th set loads the copy of set i mod n, in the order of their first members. The members
    /// with copies of their own are matched likewise, and get a shared copy if none of those was saved.
    void add(std::string_view name, Buffer tensor, const ProcessSet& sharers);

    /// A tensor of which each member has its own. If n ranks saved it, rank r loads that of rank r mod n.
    void add_own(std::string_view name, Buffer tensor);

    /// Some rows of a tensor of `total_rows`, each of which exactly one member has. Give `rows` its shape even if it
    /// has no rows. They may be cut differently when loading.
    ///
    /// Shards and a tensor that all members share load into each other if they have the same element type and the same
    /// shape in all. If the shards have one dimension, the same number of elements is enough.
    void add_shard(std::string_view name, Buffer rows, std::size_t first_row, std::size_t total_rows);

    /// A collective. Replaces the checkpoint in `folder`, atomically and durably, and makes the folder if it must.
    /// Members agree on `step` and `options`.
    ///
    /// Without `overwrite` it refuses to replace a checkpoint that has a later step, has other tensors or cannot be
    /// read, unless this object wrote or loaded that checkpoint on some member.
    ///
    /// With `background` it copies what this member writes to host memory, and returns without waiting for the other
    /// members or the disk. The tensors are the program's again. The memory is kept for the next save.
    Task<> save(std::filesystem::path folder, std::int64_t step, SaveOptions options = {}) const;

    /// Returns once the background save, if there is one, is durable. Throws its error, once, on each member that asks.
    /// `save` and `load` wait too, and throw the error on all members if none has seen it. If none of the three has
    /// thrown it, `Runtime::leave` does, unless the job has lost a rank that explains it and has recovered.
    Task<> finish_saving() const;

    /// A collective. Fills the tensors and gives the step, or gives nothing if `folder` has no checkpoint or does not
    /// exist. A broken link, or data files without their manifest, are errors. The checkpoint must have exactly these
    /// tensors, apart from a `Trainer`'s own state. All is verified first, so only a file or device that fails after
    /// that can leave the tensors partly loaded, and the error then says so.
    ///
    /// If another job replaces the checkpoint meanwhile, all members get the old one, or all get the new one.
    Task<std::optional<std::int64_t>> load(std::filesystem::path folder) const;

private:
    friend detail::Commits;
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::train
