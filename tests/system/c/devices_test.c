#include "cases.h"

#include <cuda_runtime_api.h>

static void a_stream_gets_the_sum_of_device_buffers(void) {
    join_with(&(tutti_config){.gpu = TUTTI_ON});
    int device = -1;
    OK(tutti_select_device(world, &device));
    CHECK(device == rank);

    int numbers[2] = {rank + 1, 1};
    cudaStream_t stream = NULL;
    void* memory = NULL;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    CHECK(cudaMalloc(&memory, sizeof numbers) == cudaSuccess);
    CHECK(cudaMemcpyAsync(memory, numbers, sizeof numbers, cudaMemcpyHostToDevice, stream) == cudaSuccess);

    tutti_future* sum = NULL;
    const tutti_options on_stream = {.on_device = true, .stream = stream};
    OK(tutti_allreduce(world, memory, memory, 2, TUTTI_INT32, TUTTI_SUM, &on_stream, &sum));
    OK(tutti_hand_over(sum, stream, NULL));
    CHECK(cudaMemcpyAsync(numbers, memory, sizeof numbers, cudaMemcpyDeviceToHost, stream) == cudaSuccess);
    CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
    CHECK(numbers[0] == triangle(size) && numbers[1] == size);
    OK(tutti_wait(&sum));
    CHECK(cudaFree(memory) == cudaSuccess && cudaStreamDestroy(stream) == cudaSuccess);
}

void test_devices(void) { RUN_ALONE(a_stream_gets_the_sum_of_device_buffers); }
