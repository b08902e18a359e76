import numpy as np
import pytest
from job import run_job
from numpy.testing import assert_array_equal

import tutti

PLACEMENTS = pytest.mark.parametrize(("size", "hosts"), [(1, 1), (2, 1), (3, 1), (3, 2)])


def rows_of(rank, count):
    """Differs from rank to rank, and from element to element."""
    return np.arange(2 * count, dtype=np.float32).reshape(count, 2) + 100 * (rank + 1)


@PLACEMENTS
def test_reductions_give_what_numpy_computes(size, hosts):
    def check(world):
        rank = world.rank
        everyone = np.stack([rows_of(other, 7) for other in range(size)])
        total = everyone.sum(0)
        data = rows_of(rank, 7)
        assert world.allreduce(data).result() is data
        assert_array_equal(data, total)

        mine, out = rows_of(rank, 7), np.zeros((7, 2), np.float32)
        assert_array_equal(world.allreduce(mine, out, op="max").result(), everyone.max(0))
        assert_array_equal(world.allreduce(mine, out, prescale=2, postscale=0.25).result(), total / 2)
        assert_array_equal(world.scan(mine, out).result(), everyone[: rank + 1].sum(0))
        assert_array_equal(world.exclusive_scan(mine, out).result(), everyone[:rank].sum(0))
        assert_array_equal(world.reduce(mine.copy(), root=size - 1).result(), total if rank == size - 1 else mine)

        share = total[world.share_of(7)]
        assert_array_equal(world.reduce_scatter(mine, np.empty_like(share)).result(), share)
        assert_array_equal(world.reduce_scatter(np.array_split(mine, size), np.empty_like(share)).result(), share)
        counts = [7] + [0] * (size - 1)
        part = world.reduce_scatter_ragged(mine, out[: counts[rank]], counts).result()
        assert_array_equal(part, total[: counts[rank]])

    run_job(check, size, hosts=hosts)


@pytest.mark.parametrize(("size", "hosts"), [(2, 1), (3, 2)])
def test_a_quantized_allreduce_keeps_its_error_in_the_residual(size, hosts):
    def check(world):
        everyone = np.random.default_rng(1).standard_normal((size, 100, 3), np.float32)
        total = everyone.sum(0, np.float64)
        data, residual = everyone[world.rank].copy(), np.zeros((100, 3), np.float32)
        with pytest.raises(tutti.InvalidArgumentError, match="must be 8 or 4"):
            world.allreduce_quantized(data, bits=2)
        with pytest.raises(tutti.InvalidArgumentError, match="only float32"):
            world.allreduce_quantized(total)
        with pytest.raises(tutti.InvalidArgumentError, match="residual"):
            world.allreduce_quantized(data, residual[1:])
        with pytest.raises(tutti.InvalidArgumentError, match="read-only"):
            world.allreduce_quantized(data, np.frombuffer(bytes(1200), np.float32))

        assert world.allreduce_quantized(data, residual, bits=4).result() is data
        assert (np.abs(data - total).max() > 0.1) == (hosts > 1)
        np.testing.assert_allclose(data + world.allreduce(residual).result(), total, atol=1e-5)
        mean = world.allreduce_quantized(everyone[world.rank].copy(), op="average").result()
        np.testing.assert_allclose(mean, total / size, atol=0.02)

    run_job(check, size, hosts=hosts)


@PLACEMENTS
def test_data_moves_between_long_arrays_and_lists(size, hosts):
    def check(world):
        rank, root = world.rank, size - 1
        mine = rows_of(rank, size)
        everyone = np.stack([rows_of(other, size) for other in range(size)])
        assert_array_equal(world.broadcast(mine.copy(), root=root).result(), everyone[root])
        for form in (lambda array: array, list):
            assert_array_equal(world.allgather(mine, form(np.zeros_like(everyone))).result(), everyone)
            gathered = world.gather(mine, form(np.zeros_like(everyone)) if rank == root else None, root=root).result()
            assert_array_equal(gathered, everyone if rank == root else None)
            part = world.scatter(form(everyone) if rank == root else None, np.zeros_like(mine), root=root).result()
            assert_array_equal(part, mine)
            assert_array_equal(world.alltoall(form(mine), form(np.zeros_like(mine))).result(), everyone[:, rank])
        assert world.barrier().result() is None

    run_job(check, size, hosts=hosts)


@PLACEMENTS
def test_ragged_calls_give_rows_and_counts(size, hosts):
    def check(world):
        rank, counts = world.rank, list(range(size))
        mine = rows_of(rank, rank)
        whole = np.concatenate([rows_of(other, other) for other in range(size)])

        values, got = world.allgather_ragged(mine).result()
        assert_array_equal(values, whole, strict=True)
        assert got == counts
        assert_array_equal(world.allgather_ragged(mine, np.zeros_like(whole), counts).result(), whole)

        assert_array_equal(world.gather_ragged(mine).result().values, whole if rank == 0 else whole[:0])
        out = world.gather_ragged(mine, *((np.zeros_like(whole), counts) if rank == 0 else (None, []))).result()
        assert_array_equal(out, whole if rank == 0 else None)

        source, known = (whole, counts) if rank == 0 else (whole[:0], None)
        assert_array_equal(world.scatter_ragged(source, counts=known).result().values, mine)
        assert_array_equal(world.scatter_ragged(source, np.zeros_like(mine), known).result(), mine)

        values, got = world.alltoall_ragged(whole, np.array(counts)).result()
        assert_array_equal(values, np.tile(mine, (size, 1)))
        assert got == [rank] * size
        assert_array_equal(world.alltoall_ragged(whole, counts, np.zeros_like(values), got).result(), values)

    run_job(check, size, hosts=hosts)


@PLACEMENTS
def test_groups_mix_element_types(size, hosts):
    def check(world):
        def arrays(length, value):
            return [np.full(length, value, np.int8), np.full(2 * length, value, np.float64)]

        def same(future, expected):
            for got, wanted in zip(future.result(), expected, strict=True):
                assert_array_equal(got, wanted, strict=True)

        same(world.allreduce_grouped(arrays(3, 2)), arrays(3, 2 * size))
        same(world.reduce_scatter_grouped(arrays(size, 2), arrays(1, 0)), arrays(1, 2 * size))
        same(world.allgather_grouped(arrays(1, 5), arrays(size, 0)), arrays(size, 5))

    run_job(check, size, hosts=hosts)


@PLACEMENTS
def test_values_may_be_any_object(size, hosts):
    def check(world):
        rank = world.rank
        assert world.allgather_value({"x" * rank: None}).result() == [{"x" * other: None} for other in range(size)]
        assert world.broadcast_value([rank] if rank == size - 1 else lambda: 0, root=size - 1).result() == [size - 1]
        assert world.allreduce_value(np.array(2**53 + 1), op="max").result() == 2**53 + 1
        assert world.allreduce_value(rank, op="average").result() == (size - 1) / 2
        assert world.allreduce_value(np.float32(0.5)).result() == size / 2
        assert world.all(rank == 0).result() is (size == 1)
        assert world.any(rank == 0).result() is True

    run_job(check, size, hosts=hosts)


@PLACEMENTS
def test_messages_reach_the_next_rank(size, hosts):
    def check(world):
        rank = world.rank
        after, before = (rank + 1) % size, (rank - 1) % size
        sends = [world.send(rows_of(rank, rows), after, tag=rows) for rows in (3, 300_000)]
        sends.append(world.send_value(("from", rank), after))
        assert world.receive_value(before).result() == ("from", before)
        large = world.receive(np.zeros((300_000, 2), np.float32), before, tag=300_000).result()
        assert_array_equal(large, rows_of(before, 300_000))
        room = np.zeros((5, 2), np.float32)
        assert world.receive_up_to(room, tutti.ANY_RANK, tag=3).result() == (before, 3)
        assert_array_equal(room, [*rows_of(before, 3), [0, 0], [0, 0]])
        assert [send.result() for send in sends] == [None] * 3

    run_job(check, size, hosts=hosts)


def test_sets_have_their_own_ranks_and_options():
    def check(world):
        rank = world.rank
        assert (world.host_count, world.host_index, world.local_rank) == (2, rank % 2, rank // 2)
        assert world.host_set().members == [[0, 2], [1], [0, 2]][rank]
        assert world.cross_host_set().members == [[0, 1], [0, 1], [2]][rank]
        assert world.duplicate(lanes=3).lanes == 3
        assert world.split(rank % 2, -rank).result().members == [[2, 0], [1], [2, 0]][rank]
        pair = world.ordered_subset([2, 1])
        assert (pair.included, pair.size, pair.rank_of(2)) == (rank > 0, 2, 0)
        if pair.included:
            assert pair.allgather_value(rank).result() == [2, 1]
        else:
            with pytest.raises(tutti.InvalidArgumentError, match="not a member"):
                pair.barrier()
        assert world.subset(range(3)).allreduce_value(1).result() == 3

    run_job(check, 3, hosts=2)


def test_an_argument_of_the_wrong_type_is_named():
    def check(world):
        data = np.ones(1)
        for text, mistake in {
            "op must be a str, but is <built-in function max>": lambda: world.allreduce(data, op=max),
            "root must be an int of 32 bits, but is None": lambda: world.broadcast(data, root=None),
            "to must be an int": lambda: world.send(data, 0.5),
            "source must be an int": lambda: world.receive(0, data),
            "tag must be an int of 32 bits": lambda: world.send(data, 0, tag=1 << 40),
            "timeout must be a number, but is '1'": lambda: world.barrier(timeout="1"),
            "timeout must be a number, but is '2'": lambda: world.barrier().result("2"),
            "name must be a str": lambda: world.shrink(name=1),
            "splits must be a sequence of ints": lambda: world.alltoall_ragged(data, 1),
            "ranks must be a sequence of ints": lambda: world.subset(["0"]),
            "color must be an int": lambda: world.split("red"),
            "rows must be an int that is not negative": lambda: world.share_of(-1),
            "reason must be a str": lambda: world.abort(None),
            "a set has no option 'lane'": lambda: world.duplicate(lane=2),
        }.items():
            with pytest.raises(TypeError, match=f"^{text}"):
                mistake()
        assert world.alltoall_ragged(data, np.array([1]), timeout=np.float32(9)).result().counts == [1]
        world.broadcast(data, root=np.int64(0)).result()

    run_job(check, 1)
