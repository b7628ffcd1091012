// A plug-in with the fault that its options name.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarn_allocator.h>
#include <unistd.h>

enum { kHoardedBytes = 16 << 20 };

typedef struct {
  struct tarn_upstream upstream;
  char fault[32];
  long stall_us;
  long every;
  long calls;
  float* previous;
  void* hoard;
} State;

static long number_after(const char* options, const char* key) {
  const char* found = strstr(options, key);
  return found ? strtol(found + strlen(key), NULL, 10) : 0;
}

static void* create(const struct tarn_upstream* upstream, const char* options) {
  State* state = calloc(1, sizeof *state);
  state->upstream = *upstream;
  sscanf(options, "fault=%31s", state->fault);
  state->stall_us = number_after(options, "stall_us=");
  state->every = number_after(options, "every=");
  return state;
}

static void destroy(void* self) {
  State* state = self;
  free(state->hoard);
  free(state);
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
  if (strcmp(fault, "hanging") == 0) pause();
  if (strcmp(fault, "hoarding") == 0 && !state->hoard) {
    state->hoard = malloc(kHoardedBytes);
    memset(state->hoard, 1, kHoardedBytes);
  }
  if (state->every > 0 && state->calls % state->every == 0) usleep(state->stall_us);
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
  static const struct tarn_allocator table = {VERSION, create, destroy, allocate, release, NULL};
  return &table;
}
