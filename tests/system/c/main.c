// Usage: c_test TOPIC
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tutti_runtime* runtime = NULL;
tutti_set* world = NULL;
int rank = 0;
int size = 1;

static char running[256];

void check(bool holds, const char* text, const char* place) {
    if (holds) return;
    printf("not ok - %s\n", running);
    fprintf(stderr, "%s: rank %d: %s\nthe last error: %s\n", place, rank, text, tutti_error_message());
    exit(EXIT_FAILURE);
}

bool has_said(const char* part) { return strstr(tutti_error_message(), part) != NULL; }

bool blames(int world_rank) {
    int blamed = -1;
    return tutti_error_ranks(&blamed, 1) == 1 && blamed == world_rank;
}

int triangle(int count) { return count * (count + 1) / 2; }

void join_with(const tutti_config* config) {
    OK(tutti_join(config, &runtime));
    OK(tutti_world(runtime, &world));
    OK(tutti_rank(world, &rank));
    OK(tutti_size(world, &size));
    CHECK(size <= most_ranks);
}

void run_case(const char* file, const char* name, void (*body)(void), bool joins) {
    const int start = snprintf(running, sizeof running, "tests/system/c/%s: ", strrchr(file, '/') + 1);
    snprintf(running + start, sizeof running - start, "%s", name);
    for (char* letter = running + start; *letter != '\0'; ++letter) {
        if (*letter == '_') *letter = ' ';
    }
    if (joins) join_with(NULL);
    body();
    if (runtime != NULL) OK(tutti_leave(&runtime));
    tutti_set_destroy(&world);
    if (rank == 0) printf("ok - %s\n", running);
    fflush(stdout);
}

int main(int count, char** arguments) {
    static const struct {
        const char* name;
        void (*run)(void);
    } topics[] = {
        {"collectives", test_collectives}, {"errors", test_errors},     {"futures", test_futures},
        {"joining", test_joining},         {"messages", test_messages}, {"recovery", test_recovery},
        {"reductions", test_reductions},   {"sets", test_sets},
#ifdef HAS_CUDA
        {"devices", test_devices},
#endif
    };
    for (size_t index = 0; count == 2 && index < sizeof topics / sizeof *topics; ++index) {
        if (strcmp(arguments[1], topics[index].name) != 0) continue;
        topics[index].run();
        return 0;
    }
    fputs("usage: c_test TOPIC\n", stderr);
    return 2;
}
