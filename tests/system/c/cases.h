// Cases in C, which run on every rank of a job. The first check that fails ends the program.
#ifndef TUTTI_TESTS_CASES_H
#define TUTTI_TESTS_CASES_H

#include <tutti/tutti.h>

enum { most_ranks = 8 };

// The running case's job.
extern tutti_runtime* runtime;
extern tutti_set* world;
extern int rank;
extern int size;

/// Joins the job, runs `body`, and leaves unless that has. The function's name states a behaviour.
#define RUN_IN_JOB(body) run_case(__FILE__, #body, body, true)
#define RUN_ALONE(body) run_case(__FILE__, #body, body, false)
void run_case(const char* file, const char* name, void (*body)(void), bool joins);

void join_with(const tutti_config* config);

#define CHECK(condition) check(condition, #condition, TUTTI_HERE)
#define OK(call) CHECK((call) == TUTTI_OK)
void check(bool holds, const char* text, const char* place);

/// The call returns `status`, and its message contains `part`.
#define FAILS(call, status, part) CHECK((call) == (status) && has_said(part))
#define REFUSED(call, part) FAILS(call, TUTTI_ERROR_INVALID_ARGUMENT, part)
bool has_said(const char* part);

/// Whether the last error blames this rank, and no other.
bool blames(int world_rank);

/// The sum of 1 to `count`.
int triangle(int count);

void test_collectives(void);
void test_devices(void);
void test_errors(void);
void test_futures(void);
void test_joining(void);
void test_messages(void);
void test_recovery(void);
void test_reductions(void);
void test_sets(void);

#endif
