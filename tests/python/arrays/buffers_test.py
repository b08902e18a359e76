import array
import ctypes
import gc
import weakref

import numpy as np
import pytest
from job import run_job
from numpy.testing import assert_array_equal

import tutti


class Tensor:
    """Has DLPack, and no buffer protocol."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


class OldTensor(Tensor):
    def __dlpack__(self):
        return self.values.__dlpack__()


class NegatedTensor(Tensor):
    def is_neg(self):
        return True


class GpuTensor(Tensor):
    def __dlpack__(self):
        capsule = self.values.__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int.from_address(tensor + 8).value = 2  # the device's type, after the address of the data
        return capsule


def read_only(values):
    values.flags.writeable = False
    return values


def test_every_numpy_number_is_reduced_as_its_type():
    def check(world):
        for code in "?bBhHiIlLqQefdFD":
            values = np.array([0, 1, 3]).astype(code)
            for wrap in (lambda array: array, Tensor):
                data = values.copy()
                world.allreduce(wrap(data)).result()
                assert_array_equal(data, values + values)
            assert world.allgather_ragged(values).result().values.dtype == values.dtype

    run_job(check)


def test_any_kind_of_array_is_written_where_it_is():
    def check(world):
        for data in (array.array("d", [1, 2]), bytearray([1, 2]), (ctypes.c_int16 * 2)(1, 2)):
            assert list(world.allreduce(data).result()) == [2, 4]
        for wrap in (OldTensor, memoryview, np.ndarray.__dlpack__):
            data = np.array([1.0, 2.0])
            world.allreduce(wrap(data)).result()
            assert data.tolist() == [2, 4]
        assert world.allreduce(np.array(1.5)).result() == 3
        assert world.allreduce(np.zeros((0, 3))).result().shape == (0, 3)
        stack = world.allgather(np.full(3, world.rank), np.zeros((2, 3), int)).result()
        assert world.scatter(stack, np.zeros(3, int)).result().tolist() == [world.rank] * 3
        deep = np.ones((1,) * 9 + (2,))
        assert world.allgather_ragged(deep).result().values.shape == (2, *deep.shape[1:])

    run_job(check)


def test_a_read_only_array_may_be_an_input():
    def check(world):
        assert world.allreduce(read_only(np.ones(1)), np.zeros(1)).result() == 2
        assert world.allreduce(np.float64(1), np.zeros(1)).result() == 2
        assert world.broadcast(b"ab" if world.rank == 0 else bytearray(2)).result() == b"ab"

    run_job(check)


def test_a_future_keeps_its_arrays_until_it_has_ended():
    def check(world):
        if world.rank == 1:
            world.receive_value(0).result()
            return world.allreduce(np.ones(100_000)).result().sum()
        data, out = np.ones(100_000), bytearray(800_000)
        kept = weakref.ref(data)
        future = world.allreduce(data, memoryview(out).cast("d"))
        del data
        gc.collect()
        assert kept() is not None
        with pytest.raises(BufferError):
            out.clear()
        world.send_value("go", 1).result()
        total = sum(future.result())
        assert kept() is None
        return total

    assert run_job(check) == [200_000, 200_000]


def test_a_bad_argument_raises_at_once_and_the_set_works_on():
    two, four = np.ones(2), np.ones(4)
    mistakes = {
        "read-only": lambda world: world.allreduce(read_only(np.ones(2))),
        "is read-only": lambda world: world.receive(Tensor(read_only(np.ones(2))), 1),
        "Python objects": lambda world: world.allreduce(np.array([None])),
        "plain numbers": lambda world: world.broadcast(np.array(["text"])),
        "byte order": lambda world: world.allreduce(np.ones(2, ">f4")),
        "not contiguous": lambda world: world.allreduce(four[::2]),
        "is not contiguous": lambda world: world.allreduce(Tensor(np.ones((2, 2)).T)),
        "not aligned": lambda world: world.allreduce(np.frombuffer(bytearray(9), offset=1)),
        "on a GPU": lambda world: world.allreduce(GpuTensor(two)),
        "3 .*2": lambda world: world.allgather(two, [two.copy() for _ in range(3)]),
        "one list and one array": lambda world: world.alltoall([two, two], four),
        "output of 2": lambda world: world.allgather(two, two.copy()),
        "float32": lambda world: world.allreduce(two, np.ones(2, np.float32)),
        "op 'mean'": lambda world: world.allreduce(two, op="mean"),
        "bit_and": lambda world: world.allreduce(two, op="bit_and"),
        "root 2": lambda world: world.broadcast(two, root=2),
        "peer -1": lambda world: world.send(two, -1),
        "negative": lambda world: world.alltoall_ragged(two, [3, -1]),
        "None in place": lambda world: world.allgather_ragged(None),
        "negated view": lambda world: world.allreduce(NegatedTensor(two)),
        "counts": lambda world: world.allgather_ragged(two, four),
        "2 .*1": lambda world: world.allreduce_grouped([two, four], [two]),
    }

    def check(world):
        if world.rank == 0:
            for text, mistake in mistakes.items():
                with pytest.raises(tutti.InvalidArgumentError, match=rf"at buffers_test\.py:\d+: rank 0 .*{text}"):
                    mistake(world)
            for timeout in (0, -1, float("nan")):
                with pytest.raises(ValueError, match="timeout must be"):
                    world.barrier(timeout=timeout)
            with pytest.raises(TypeError, match=r"must be an array.*'list'"):
                world.allreduce([1.0, 2.0])
            with pytest.raises(TypeError, match="needs a list of arrays"):
                world.allreduce_grouped(two)
            with pytest.raises(BufferError):
                world.allreduce(np.zeros(2, "datetime64[s]"))
        return world.allreduce_value(1).result()

    assert run_job(check) == [2, 2]
