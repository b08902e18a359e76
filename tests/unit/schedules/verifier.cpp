#include "unit/schedules/verifier.hpp"

#include <bit>
#include <bitset>
#include <map>
#include <stdexcept>
#include <utility>

#include "unit/schedules/buffers.hpp"
#include "unit/schedules/structure.hpp"

namespace tutti::detail {
namespace {

using Ranks = std::bitset<most_verified_ranks>;

enum class Stage : std::uint8_t { unwritten, untouched, partial, final };

/// What a chunk of memory holds.
struct Value {
    Stage stage = Stage::unwritten;
    int chunk = 0;      ///< The chunk of the members' data that it was made from.
    int tree = 0;       ///< An index into `Trees`.
    int finisher = -1;  ///< The rank that made a scan's result final.

    friend bool operator==(Value, Value) = default;
};

/// Reduction trees, each stored once, so that equal trees have equal indices. Tree r is rank r's data alone.
class Trees {
public:
    explicit Trees(int size) : leaves_(size) {
        for (int rank = 0; rank < size; ++rank) leaves_[rank].set(rank);
    }

    const Ranks& leaves(int tree) const { return leaves_[tree]; }

    /// For two runs of ranks: whether `right` begins where `left` ends.
    bool are_adjacent(int left, int right) const {
        const Ranks after_left = (leaves_[left] << 1) & ~leaves_[left];
        return (after_left & leaves_[right]).any();
    }

    int join(int left, int right) {
        const auto [entry, is_new] = joins_.try_emplace({left, right}, static_cast<int>(leaves_.size()));
        if (is_new) leaves_.push_back(leaves_[left] | leaves_[right]);
        return entry->second;
    }

private:
    std::vector<Ranks> leaves_;
    std::map<std::pair<int, int>, int> joins_;
};

/// One rank as it runs its schedule.
struct Member {
    Member(const Schedule& plan, int set_rank, bool in_place)
        : schedule(plan),
          rank(set_rank),
          addresses(plan, in_place),
          memory(addresses.count()),
          done(plan.steps.size()) {
        heard.set(rank);
        hearing.set(rank);
    }

    bool finished() const { return round == schedule.round_count(); }
    std::size_t round_begin() const { return round == 0 ? 0 : schedule.round_ends[round - 1]; }
    std::size_t round_end() const { return finished() ? round_begin() : schedule.round_ends[round]; }

    Value original(int chunk) const { return {Stage::untouched, chunk, rank}; }
    Value at(Place place, int chunk) const { return memory[addresses.of(place, chunk)]; }
    void write(Place place, int chunk, Value value) { memory[addresses.of(place, chunk)] = value; }

    Value read(Place place, int chunk) const {
        const Value value = at(place, chunk);
        if (value.stage == Stage::unwritten) {
            reject(Defect::unwritten_read, rank, "reads chunk {} in round {} before it is written", chunk, round);
        }
        if (place == input && value != original(chunk)) {
            reject(Defect::input_written, rank, "reads input chunk {} in round {}, when it is gone", chunk, round);
        }
        return value;
    }

    const Schedule& schedule;
    int rank;
    Addresses addresses;
    std::vector<Value> memory;
    std::vector<bool> done;  ///< By step.
    std::size_t round = 0;
    Ranks heard;    ///< Who is known to have entered, from the receives of earlier rounds. A send proves nothing.
    Ranks hearing;  ///< The same, with this round's receives.
};

/// Runs all ranks in the least forgiving way: a send ends only with its receive, and a reduction begins only after the
/// reductions before it. No steps of a round overlap, so any other timing gives the same values.
class Simulation {
public:
    Simulation(std::span<const Schedule> schedules, Pairing sends, const Problem& problem)
        : problem_(problem), sends_(std::move(sends)), trees_(static_cast<int>(schedules.size())) {
        members_.reserve(schedules.size());
        for (int rank = 0; rank < std::ssize(schedules); ++rank) {
            members_.emplace_back(schedules[rank], rank, problem.is_in_place(rank));
        }
    }

    std::span<Member> members() { return members_; }

    /// Ranks past the largest power of two join the first ones, or in rank order as many of the first ones join their
    /// neighbours. Then neighbours pair up, level by level.
    int reproducible_tree() {
        std::vector<int> level(std::bit_floor(members_.size()));
        const auto core = static_cast<int>(level.size());
        const int extras = static_cast<int>(members_.size()) - core;
        for (int at = 0; at < core; ++at) {
            if (problem_.in_rank_order) {
                level[at] = at < extras ? trees_.join(2 * at, 2 * at + 1) : at + extras;
            } else {
                level[at] = at < extras ? trees_.join(at, core + at) : at;
            }
        }
        for (std::size_t size = level.size() / 2; size > 0; size /= 2) {
            for (std::size_t at = 0; at < size; ++at) level[at] = trees_.join(level[2 * at], level[2 * at + 1]);
        }
        return level.front();
    }

    void run() {
        for (bool moved = true; moved;) {
            moved = false;
            for (Member& member : members_) moved |= advance(member);
        }
        for (const Member& member : members_) {
            if (!member.finished()) reject(Defect::deadlock, member.rank, "never ends round {}", member.round);
        }
    }

private:
    /// Does what it can of the member's round. False if that is nothing.
    bool advance(Member& member) {
        if (member.finished()) return false;
        bool moved = false;
        bool waiting = false;
        bool fold_waiting = false;
        for (std::size_t index = member.round_begin(); index < member.round_end(); ++index) {
            if (member.done[index]) continue;
            const bool reductions = is_reduction(member.schedule.steps[index].action);
            if (!(reductions && fold_waiting) && try_step(member, index)) {
                moved = true;
            } else {
                waiting = true;
                fold_waiting |= reductions;
            }
        }
        if (waiting) return moved;
        ++member.round;
        member.heard = member.hearing;
        return true;
    }

    bool try_step(Member& member, std::size_t index) {
        const Step& step = member.schedule.steps[index];
        if (step.action == Action::send) return false;  // The receiver ends it.
        if (receives(step)) {
            Member& sender = members_[step.peer];
            const std::size_t send_index = sends_[member.rank][index];
            if (send_index >= sender.round_end()) return false;
            const Step& send = sender.schedule.steps[send_index];
            for (int offset = 0; offset < step.chunks.count; ++offset) {
                apply(member, step, step.chunks.first + offset, sender.read(send.from, send.chunks.first + offset));
            }
            member.hearing |= sender.heard;
            sender.done[send_index] = true;
        } else {
            for (int chunk = step.chunks.first; chunk < step.chunks.end(); ++chunk) {
                apply(member, step, chunk, member.read(step.from, chunk));
            }
        }
        member.done[index] = true;
        return true;
    }

    /// `value` is the step's only operand, or the one that is not `from`.
    void apply(Member& member, const Step& step, int chunk, Value value) {
        if (is_reduction(step.action)) {
            check_operand(member, value, chunk);
            if (step.action != Action::convert) value.tree = join(member, step, chunk, value.tree);
            value.stage = step.to.form == Form::element ? Stage::final : Stage::partial;
            if (value.stage == Stage::final && is_scan()) value.finisher = member.rank;
            if (value.stage == Stage::final && trees_.leaves(value.tree) != contributors_to(member)) {
                reject(Defect::missing_contribution, member.rank, "ends chunk {} early, in round {}", chunk,
                       member.round);
            }
        }
        member.write(step.to, chunk, value);
    }

    int join(const Member& member, const Step& step, int chunk, int other) {
        const Value from = member.read(step.from, chunk);
        check_operand(member, from, chunk);
        if ((trees_.leaves(from.tree) & trees_.leaves(other)).any()) {
            reject(Defect::repeated_contribution, member.rank, "counts a member twice in chunk {}", chunk);
        }
        const int left = step.other_first ? other : from.tree;
        const int right = step.other_first ? from.tree : other;
        if ((problem_.in_rank_order || is_scan()) && !trees_.are_adjacent(left, right))
            reject(Defect::out_of_order, member.rank, "leaves rank order in chunk {}, in round {}", chunk,
                   member.round);
        return trees_.join(left, right);
    }

    bool is_scan() const {
        return problem_.collective == Collective::scan || problem_.collective == Collective::exclusive_scan;
    }

    /// To a final result that the member computes.
    Ranks contributors_to(const Member& member) const {
        std::size_t count = members_.size();
        if (is_scan()) count = member.rank + (problem_.collective == Collective::scan ? 1 : 0);
        return ~Ranks() >> (most_verified_ranks - count);
    }

    static void check_operand(const Member& member, Value operand, int chunk) {
        if (operand.stage == Stage::final) {
            reject(Defect::final_operand, member.rank, "reduces the final result of chunk {} again", chunk);
        }
        if (operand.chunk != chunk) {
            reject(Defect::wrong_result, member.rank, "reduces chunk {} into chunk {}", operand.chunk, chunk);
        }
    }

    Problem problem_;
    Pairing sends_;
    Trees trees_;
    std::vector<Member> members_;
};

/// Gives the member the data that it begins with.
void prepare(Member& member, const Problem& problem) {
    const Place place = problem.collective == Collective::broadcast && member.rank == problem.root ? output : input;
    const Chunks held = held_chunks(place, problem, member.rank, member.schedule.chunk_count);
    for (int chunk = held.first; chunk < held.end(); ++chunk) member.write(place, chunk, member.original(chunk));
}

void check_waited(const Member& member, std::span<const Member> all) {
    for (const Member& other : all) {
        if (!member.heard[other.rank]) reject(Defect::early_exit, member.rank, "does not wait for rank {}", other.rank);
    }
}

void check_moved(const Member& member, int chunk, const Member& source, int source_chunk) {
    if (member.at(output, chunk) != source.original(source_chunk)) {
        reject(Defect::wrong_result, member.rank, "lacks chunk {} of rank {}", source_chunk, source.rank);
    }
}

void check_reduced(const Member& member, int chunk) {
    const Value result = member.at(output, chunk);
    if (result.stage != Stage::final || result.chunk != chunk) {
        reject(Defect::wrong_result, member.rank, "lacks the result for chunk {}", chunk);
    }
}

/// A final result has the prefix of the member that computed it.
void check_own_prefix(const Member& member, int chunk) {
    check_reduced(member, chunk);
    if (member.at(output, chunk).finisher != member.rank)
        reject(Defect::wrong_result, member.rank, "has another member's prefix in chunk {}", chunk);
}

void check_reduced_alike(const Member& member, int chunk, const Member& other) {
    check_reduced(member, chunk);
    if (member.at(output, chunk) != other.at(output, chunk)) {
        reject(Defect::different_trees, member.rank, "reduces chunk {} in another order than rank {}", chunk,
               other.rank);
    }
}

/// What the collective promises of one chunk of the member's output.
void check_goal(const Member& member, int chunk, std::span<const Member> all, const Problem& problem) {
    using enum Collective;
    switch (problem.collective) {
    case barrier: return check_waited(member, all);
    case allreduce: return check_reduced_alike(member, chunk, all[0]);
    case reduce:
    case reduce_scatter: return check_reduced(member, chunk);
    case scan:
    case exclusive_scan: return check_own_prefix(member, chunk);
    case broadcast:
    case scatter: return check_moved(member, chunk, all[problem.root], chunk);
    case allgather:
    case gather: return check_moved(member, chunk, all[chunk], chunk);
    case alltoall: return check_moved(member, chunk, all[chunk], member.rank);
    }
}

}  // namespace

Verdict verify(std::span<const Schedule> schedules, const Problem& problem) {
    if (schedules.size() > most_verified_ranks) throw std::invalid_argument("too many ranks for the verifier");
    try {
        for (int rank = 0; rank < std::ssize(schedules); ++rank) {
            check_structure(schedules, rank, problem.is_in_place(rank));
        }
        Pairing sends = pair_transfers(schedules);
        check_buffers(schedules, sends, problem);

        Simulation simulation(schedules, std::move(sends), problem);
        for (Member& member : simulation.members()) prepare(member, problem);
        simulation.run();
        for (const Member& member : simulation.members()) {
            const Chunks held = held_chunks(output, problem, member.rank, member.schedule.chunk_count);
            for (int chunk = held.first; chunk < held.end(); ++chunk) {
                check_goal(member, chunk, simulation.members(), problem);
                if (problem.reproducible && member.at(output, chunk).tree != simulation.reproducible_tree()) {
                    reject(Defect::different_trees, member.rank, "reduces chunk {} by another tree", chunk);
                }
            }
        }
    } catch (const Rejection& rejection) {
        return rejection.verdict;
    }
    return {};
}

}  // namespace tutti::detail
