// A plug-in with the fault that its options name.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarn_allocator.h>
#include <time.h>

typedef struct {
  struct tarn_upstream upstream;
  char fault[32];
  double delay;
  int calls;
  float* previous;
} State;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void* create(const struct tarn_upstream* upstream, const char* options) {
  State* state = calloc(1, sizeof *state);
  state->upstream = *upstream;
  sscanf(options, "fault=%31s", state->fault);
  const char delay[] = "delay_ns=";
  if (strncmp(options, delay, strlen(delay)) == 0) state->delay = strtod(options + strlen(delay), NULL);
  return state;
}

static void* allocate(void* self, size_t bytes, size_t alignment) {
  State* state = self;
  const char* fault = ++state->calls > 20 ? state->fault : "";
  if (strcmp(fault, "crash") == 0) abort();
  if (strcmp(fault, "killed") == 0) raise(SIGKILL);
  if (strcmp(fault, "exhausted") == 0) return NULL;
  if (strcmp(fault, "misaligned") == 0) return state->fault + 1;
  if (strcmp(fault, "chatty") == 0) printf("{\"allocated\": %zu", bytes);
  if (strcmp(fault, "scribbling") == 0 && state->previous) *state->previous = 0.5F;
  for (const double end = now() + state->delay; now() < end;) {
  }
  void* block = state->upstream.allocate(state->upstream.context, bytes, alignment);
  state->previous = bytes % 1024 == 0 ? block : NULL;
  return block;
}

static void release(void* self, void* block, size_t bytes, size_t alignment) {
  State* state = self;
  if (state->previous == block) state->previous = NULL;
  state->upstream.release(state->upstream.context, block, bytes, alignment);
}

const struct tarn_allocator* tarn_allocator_plugin(void) {
  static const struct tarn_allocator table = {VERSION, create, free, allocate, release, NULL};
  return &table;
}
