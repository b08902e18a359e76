#include "job/tensors/torch_job.hpp"

using namespace tutti;
using namespace tutti::test;

static_assert(Output<const torch::Tensor&> && !Input<torch::Tensor>);
static_assert(OutputGroup<std::vector<torch::Tensor>&> && !InputGroup<std::vector<torch::Tensor>>);

TEST_CASE_FIXTURE(Job, "tensors of each type are reduced") {
    for (const auto type : {torch::kInt8, torch::kUInt8, torch::kInt16, torch::kInt32, torch::kInt64, torch::kFloat16,
                            torch::kBFloat16, torch::kFloat32, torch::kFloat64}) {
        const torch::Tensor tensor = torch::full({3, 5}, rank + 1, type);
        world.allreduce(tensor).get();
        CHECK(tensor.to(torch::kFloat64).equal(torch::full({3, 5}, triangle(), torch::kFloat64)));
    }
    const torch::Tensor flag = torch::full({}, rank == 1, torch::kBool);
    world.broadcast(flag, {.root = 1}).get();
    CHECK(flag.item<bool>());
}

#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 201  // an older one lacks the types
TEST_CASE_FIXTURE(Job, "tensors of 8-bit floats are reduced") {
    for (const auto type : {at::kFloat8_e4m3fn, at::kFloat8_e5m2}) {
        const torch::Tensor tensor = torch::full({3}, 0.5 * (rank + 1)).to(type);
        world.allreduce(tensor).get();
        CHECK(tensor.to(torch::kFloat32).equal(torch::full({3}, 0.5 * triangle())));
    }
}
#endif

TEST_CASE_FIXTURE(Job, "a tensor is cut in rows, and a view touches only its part") {
    const torch::Tensor whole = torch::arange(12.0F).view({3, 4});
    const torch::Tensor part = torch::empty({rank == 0 ? 2 : 1, 4});
    world.reduce_scatter(whole, part).get();
    CHECK(part.equal(2 * whole.narrow(0, 2L * rank, part.size(0))));

    const torch::Tensor middle = whole[1];
    world.allreduce(middle).get();
    CHECK(whole.sum().item<float>() == 66 + 22);

    const torch::Tensor nothing = torch::empty({0, 4});
    CHECK(world.allgather_ragged(rank == 0 ? whole : nothing).get().counts == std::vector<std::size_t>{3, 0});
}

TEST_CASE_FIXTURE(Job, "complex tensors are multiplied as complex numbers") {
    for (const auto type : {torch::kComplexFloat, torch::kComplexDouble}) {
        const torch::Tensor tensor = torch::full({2, 3}, c10::complex<double>(rank, 1), type);
        world.allreduce(tensor, {.op = Op::product}).get();
        CHECK(tensor.equal(torch::full({2, 3}, c10::complex<double>(-1, 1), type)));
    }
}

TEST_CASE_FIXTURE(Job, "a list of tensors stands for one tensor with all their rows") {
    const torch::Tensor mine = torch::full({2, 3}, rank, torch::kInt64);
    const std::vector<torch::Tensor> parts{torch::empty_like(mine), torch::empty_like(mine)};
    const torch::Tensor whole = torch::empty({4, 3}, torch::kInt64);
    (rank == 0 ? world.allgather(mine, parts) : world.allgather(mine, whole)).get();
    CHECK((rank == 0 ? torch::cat(parts) : whole).equal(torch::cat({torch::zeros_like(mine), torch::ones_like(mine)})));
    (rank == 0 ? world.reduce_scatter(parts, mine) : world.reduce_scatter(whole, mine)).get();
    CHECK(mine.eq(2 * rank).all().item<bool>());
}

TEST_CASE_FIXTURE(Job, "tensors make a group") {
    const std::vector<torch::Tensor> tensors{torch::ones({2, 3}), torch::ones({7}, torch::kInt64),
                                             torch::ones({4, 1, 2})};
    world.allreduce_grouped(tensors).get();
    world.allreduce_grouped(group(tensors[0], tensors[1], tensors[2])).get();
    for (const torch::Tensor& tensor : tensors) CHECK(tensor.eq(4).all().item<bool>());
}

TEST_CASE_FIXTURE(Job, "a tensor that is no buffer fails the operation on all, with the reason") {
    const auto refused = [&](const torch::Tensor& bad, std::string_view reason) {
        const torch::Tensor tensor = rank == 1 ? bad : torch::ones({3, 3});
        check_error(error_of(world.duplicate().allreduce(tensor)), Errc::invalid_argument, {"rank 1", reason});
    };
    refused(torch::ones({3, 3}).t(), "is not contiguous");
    refused(torch::ones({1}).expand({3, 3}), "is not contiguous");
    refused(torch::ones({3, 3}).to_sparse(), "is not dense");
    refused(torch::ones({3, 3}, torch::kComplexFloat).conj(), "is conjugated lazily");
    refused(torch::empty({3, 3}, torch::kMeta), "neither on the host nor");
    refused({}, "is undefined");
}

TEST_CASE_FIXTURE(Job, "tensors of different shapes are a mismatch") {
    const torch::Tensor tensor = rank == 0 ? torch::ones({2, 3}) : torch::ones({3, 2});
    check_error(error_of(world.allreduce(tensor)), Errc::mismatch, {"shape"});
}

TEST_CASE_FIXTURE(Job, "backward refuses a saved tensor that an operation has written") {
    const torch::Tensor input = torch::ones({3}, torch::requires_grad());
    const torch::Tensor saved = input.exp();
    const torch::Tensor sum = torch::empty({3});
    world.allreduce(saved, sum).get();
    saved.sum().backward({}, true);
    CHECK(input.grad().equal(saved.detach()));
    world.allreduce(saved).get();
    CHECK_THROWS_WITH(saved.sum().backward(), doctest::Contains("modified by an inplace operation"));
}

TEST_CASE_FIXTURE(Job, "the version of a tensor moves where an operation writes it, and nowhere else") {
    const torch::Tensor in = torch::ones({2, 3});
    const torch::Tensor out = torch::ones({2, 3});
    std::int64_t version = out._version();
    const auto writes = [&](Future<> operation) {
        operation.get();
        CHECK(in._version() == 0);
        return std::exchange(version, out._version()) != out._version();
    };
    const std::vector ins{in};
    const std::vector outs{out};
    const torch::Tensor row = out[1];
    CHECK(writes(world.allreduce(in, out)));
    CHECK(writes(world.allreduce(row)));
    CHECK(writes(world.allreduce(shaped(in, 6), shaped(out, 6))));
    CHECK(writes(world.allreduce(ConstBuffer(in), Buffer(out))));
    CHECK(writes(world.allreduce_grouped(outs)));
    CHECK(writes(world.allreduce_grouped(ins, outs)));
    CHECK(writes(world.allreduce_grouped(group(in), group(out))));
    CHECK(writes(world.broadcast(out, {.root = 1})) == (rank != 1));
    CHECK(writes(world.reduce(out, out, {.root = 1})) == (rank == 1));
    CHECK(writes(rank == 0 ? world.send(out, 1) : world.receive(out, 0)) == (rank == 1));
}

TEST_CASE_FIXTURE(Job, "a tensor that was made in inference mode is reduced, inside that mode and outside") {
    torch::Tensor tensor;
    {
        const c10::InferenceMode inference;
        tensor = torch::ones({3});
        world.allreduce(tensor).get();
    }
    world.allreduce(tensor).get();
    CHECK(tensor.sum().item<float>() == 12);
}
